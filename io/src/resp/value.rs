//! A decoded reply.

use bytes::Bytes;

/// One of the RESP values that a leaseq server sends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Nil,
    /// A short status, such as `OK`.
    Status(String),
    /// An error's word and text; see [`error_from_reply`](super::error_from_reply).
    Error(String),
    /// A number.
    Integer(i64),
    /// Any bytes.
    Bulk(Bytes),
    /// A list. In RESP2 maps and pushes arrive as one too.
    Array(Vec<Value>),
    /// Names and values, in the order sent.
    Map(Vec<(Value, Value)>),
    /// A list that answers no request.
    Push(Vec<Value>),
}

impl Value {
    /// The text of a status, or of a bulk string in UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Status(text) => Some(text),
            Self::Bulk(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The bytes of a bulk string.
    pub fn as_bytes(&self) -> Option<&Bytes> {
        if let Self::Bulk(bytes) = self { Some(bytes) } else { None }
    }

    /// A number that is not negative. One above `i64::MAX` travels as a bulk string.
    pub fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Integer(number) => u64::try_from(*number).ok(),
            _ => self.as_str()?.parse().ok().filter(|&number| number > i64::MAX as u64),
        }
    }

    /// The items of an array or a push.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::Array(items) | Self::Push(items) = self { Some(items) } else { None }
    }

    /// The value under `name` in a map of either protocol version.
    pub fn field(&self, name: &str) -> Option<&Value> {
        let is_it = |key: &Value| key.as_str() == Some(name);
        match self {
            Self::Map(pairs) => pairs.iter().find(|pair| is_it(&pair.0)).map(|pair| &pair.1),
            Self::Array(items) => {
                items.chunks_exact(2).find(|pair| is_it(&pair[0])).map(|pair| &pair[1])
            }
            _ => None,
        }
    }
}
