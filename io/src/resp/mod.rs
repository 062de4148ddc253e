//! RESP2 and RESP3, with no I/O: bytes in, values out, and the reverse.
//!
//! **Nothing here is promised.** It is public only for the tests, the benchmarks and the fuzz targets.
//!
//! A server feeds a [`RequestDecoder`], a client feeds a [`ReplyDecoder`], and both write with an
//! [`Encoder`]. The decoders take input in pieces of any size, in time linear in its length, and
//! allocate only for bytes that have arrived.
//!
//! ```
//! use leaseq_io::resp::{Encoder, ReplyDecoder, RequestDecoder, Value};
//!
//! let mut client = Encoder::new();
//! client.request(&["ECHO", "hi"]);
//!
//! let (mut requests, mut server) = (RequestDecoder::new(16, 1024), Encoder::new());
//! requests.feed(client.as_bytes());
//! let request = requests.decode()?.expect("a whole request");
//! server.bulk(request.get(1).expect("an argument"));
//!
//! let mut replies = ReplyDecoder::new();
//! replies.feed(server.as_bytes());
//! assert_eq!(replies.decode()?, Some(Value::Bulk("hi".into())));
//! # Ok::<(), leaseq_io::resp::FrameError>(())
//! ```

mod encoder;
mod error;
mod line;
mod reply;
mod request;
mod value;

pub use encoder::{Encoder, Protocol};
pub use error::{FrameError, error_from_reply, error_text, error_word};
pub(crate) use error::{OTHER_USER, TLS_ONLY};
pub use reply::ReplyDecoder;
pub use request::{Request, RequestDecoder};
pub use value::Value;

/// The size at which the server ends a reply to `Q.GET` or `S.READ`, whatever its `COUNT`.
pub(crate) const REPLY_BYTES: usize = 16 << 20;
