//! Writing requests and replies.

use std::fmt::{self, Display, Write};

/// Fits any id or receipt.
const STACK_TEXT_BYTES: usize = 96;

/// The version of RESP that a connection has agreed on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// What every connection starts with. Maps and pushes are arrays.
    #[default]
    Resp2,
    /// What `HELLO 3` asks for.
    Resp3,
}

/// A buffer that values are appended to. A list is its header, and then that many values.
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    protocol: Protocol,
}

impl Encoder {
    /// An empty buffer, in RESP2.
    pub fn new() -> Self {
        Self::default()
    }

    /// The version that is written.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Changes the version for later values.
    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    /// All that has been written.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Empties the buffer, and keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// Writes a whole request: a verb and its arguments.
    pub fn request(&mut self, arguments: &[impl AsRef<[u8]>]) -> &mut Self {
        arguments.iter().fold(self.array(arguments.len()), |this, argument| this.bulk(argument))
    }

    /// Starts an array of `count` values.
    #[inline]
    pub fn array(&mut self, count: usize) -> &mut Self {
        self.header(b'*', count as u64)
    }

    /// Starts a map of `pairs` names, each followed by its value.
    pub fn map(&mut self, pairs: usize) -> &mut Self {
        match self.protocol {
            Protocol::Resp2 => self.array(2 * pairs),
            Protocol::Resp3 => self.header(b'%', pairs as u64),
        }
    }

    /// Starts a push of `count` values.
    pub fn push(&mut self, count: usize) -> &mut Self {
        match self.protocol {
            Protocol::Resp2 => self.array(count),
            Protocol::Resp3 => self.header(b'>', count as u64),
        }
    }

    /// Writes any bytes.
    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.bytes.reserve(bytes.len() + 32);
        self.start_bulk(bytes.len()).raw(bytes).end_bulk()
    }

    /// Starts a bulk string, whose bytes and then [`end_bulk`](Self::end_bulk) must follow.
    #[inline]
    pub(crate) fn start_bulk(&mut self, length: usize) -> &mut Self {
        self.header(b'$', length as u64)
    }

    #[inline]
    pub(crate) fn end_bulk(&mut self) -> &mut Self {
        self.raw(b"\r\n")
    }

    /// Writes a value's text form as a bulk string.
    pub fn display(&mut self, value: impl Display) -> &mut Self {
        let mut text = StackText([0; STACK_TEXT_BYTES], 0);
        match write!(text, "{value}") {
            Ok(()) => self.bulk(&text.0[..text.1]),
            Err(_) => self.bulk(value.to_string()),
        }
    }

    /// Writes a number. One above `i64::MAX`, which RESP has no room for, becomes a bulk string.
    #[inline]
    pub fn integer(&mut self, number: u64) -> &mut Self {
        if i64::try_from(number).is_ok() { self.header(b':', number) } else { self.display(number) }
    }

    /// Writes the absence of a value.
    #[inline]
    pub fn nil(&mut self) -> &mut Self {
        match self.protocol {
            Protocol::Resp2 => self.raw(b"$-1\r\n"),
            Protocol::Resp3 => self.raw(b"_\r\n"),
        }
    }

    /// Writes a status, such as `OK`. Line breaks become spaces.
    pub fn status(&mut self, text: &str) -> &mut Self {
        self.raw(b"+").line(text).raw(b"\r\n")
    }

    /// Writes an error: a word to match on, and a text. Line breaks become spaces.
    pub fn error(&mut self, word: &str, text: &str) -> &mut Self {
        self.raw(b"-").line(word).raw(b" ").line(text).raw(b"\r\n")
    }

    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    fn header(&mut self, marker: u8, number: u64) -> &mut Self {
        match number {
            ..10 => self.raw(&[marker, b'0' + number as u8, b'\r', b'\n']),
            _ => {
                self.raw(&[marker]).raw(itoa::Buffer::new().format(number).as_bytes()).raw(b"\r\n")
            }
        }
    }

    fn line(&mut self, text: &str) -> &mut Self {
        let unbroken = |byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        self.bytes.extend(text.bytes().map(unbroken));
        self
    }

    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }
}

/// A text on the stack, and its length.
struct StackText([u8; STACK_TEXT_BYTES], usize);

impl Write for StackText {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match (self.0.get_mut(self.1..self.1 + text.len()).ok_or(fmt::Error)?, text.as_bytes()) {
            // An id is formatted in pieces, most of one byte. Storing those directly saves a `memcpy`.
            ([slot], [byte]) => *slot = *byte,
            (room, bytes) => room.copy_from_slice(bytes),
        }
        self.1 += text.len();
        Ok(())
    }
}
