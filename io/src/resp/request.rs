//! Decoding what clients send: arrays of bulk strings.

use std::ops::Range;

use super::error::FrameError;
use super::line;

/// What an idle decoder may keep of its buffer.
const IDLE_BYTES: usize = 2 << 10;
const IDLE_ARGUMENTS: usize = 32;
const HTTP_METHODS: [&str; 10] = [
    "GET ", "POST ", "PUT ", "HEAD ", "OPTIONS ", "DELETE ", "PATCH ", "CONNECT ", "TRACE ", "PRI ",
];

/// Splits a stream of bytes into requests. Inline commands are not accepted: a web page can make a
/// browser post text to this port, and the lines of that text would otherwise run as commands.
#[derive(Debug)]
pub struct RequestDecoder {
    input: Vec<u8>,
    /// Where the unfinished request starts.
    start: usize,
    /// How much of it has been decoded. This and `arguments` count from `start`.
    decoded: usize,
    arguments: Vec<Range<usize>>,
    /// How many arguments it announced; 0 between requests.
    announced: usize,
    max_arguments: usize,
    max_bytes: usize,
    discarded: Option<Discarded>,
}

/// What is still to come of a request that is being discarded.
#[derive(Clone, Copy, Debug)]
struct Discarded {
    /// The bytes of the current argument, before its line break.
    bytes: Option<usize>,
    /// The arguments after that one.
    arguments: usize,
}

/// A verb and its arguments, borrowed from the decoder.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    frame: &'a [u8],
    arguments: &'a [Range<usize>],
    /// The input behind it.
    rest: &'a [u8],
}

impl RequestDecoder {
    /// A decoder that refuses a request of more than `max_arguments`, the verb included, or
    /// `max_bytes`, as soon as it is announced.
    pub fn new(max_arguments: usize, max_bytes: usize) -> Self {
        Self {
            input: Vec::new(),
            start: 0,
            decoded: 0,
            arguments: Vec::new(),
            announced: 0,
            max_arguments,
            max_bytes,
            discarded: None,
        }
    }

    /// Changes the limits, for what has not been decoded yet.
    pub fn set_limits(&mut self, max_arguments: usize, max_bytes: usize) {
        (self.max_arguments, self.max_bytes) = (max_arguments, max_bytes);
    }

    /// Adds input.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.input.drain(..std::mem::take(&mut self.start));
        if self.growth(bytes.len()) > 0 {
            self.input.reserve_exact(bytes.len().max(self.input.len() / 4));
        }
        self.input.extend_from_slice(bytes);
    }

    /// How much input has not been returned as a request.
    #[inline]
    pub(crate) fn pending_bytes(&self) -> usize {
        self.input.len() - self.start
    }

    /// Whether no part of a request has come since the last whole one.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.pending_bytes() == 0 && self.discarded.is_none()
    }

    /// The memory that it takes.
    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        self.input.capacity() + self.arguments.capacity() * size_of::<Range<usize>>()
    }

    /// The most that its buffer grows by when it is fed `bytes`. It grows by a quarter and not to
    /// double its size, since all of it counts against the server's budget.
    #[inline]
    pub fn growth(&self, bytes: usize) -> usize {
        match (self.pending_bytes(), self.input.capacity()) {
            (pending, capacity) if pending + bytes <= capacity => 0,
            (pending, capacity) => pending + bytes.max(pending / 4) - capacity,
        }
    }

    /// After [`decode`](Self::decode) has returned `None`: frees the unfinished request, and passes
    /// over the rest of it as it comes. False if none has got as far as its number of arguments.
    pub fn discard_unfinished(&mut self) -> bool {
        if self.announced == 0 {
            return false;
        }
        let arguments = std::mem::take(&mut self.announced) - self.arguments.len();
        self.discarded = Some(Discarded { bytes: None, arguments });
        self.start += self.decoded;
        self.arguments = Vec::new();
        // The next `decode` meets the same error.
        self.pass_over_discarded().ok();
        self.trim();
        true
    }

    /// Makes the request that was just decoded the next one again.
    pub(crate) fn rewind(&mut self) {
        self.start -= self.decoded;
    }

    /// The next request, or `None` until more input comes. It is never empty.
    #[inline]
    pub fn decode(&mut self) -> Result<Option<Request<'_>>, FrameError> {
        if self.discarded.is_some() && self.pass_over_discarded()?.is_none() {
            return Ok(None);
        }
        while self.announced == 0 {
            if self.decode_count()?.is_none() {
                return Ok(None);
            }
        }
        while self.arguments.len() < self.announced {
            if self.decode_argument()?.is_none() {
                return Ok(None);
            }
        }
        let (frame, rest) = self.input[self.start..].split_at(self.decoded);
        (self.start, self.announced) = (self.start + self.decoded, 0);
        Ok(Some(Request { frame, arguments: &self.arguments, rest }))
    }

    /// Steps over requests that [`Request::alike`] has given, by the sum of their sizes.
    pub(crate) fn skip(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Gives back the memory of large requests that are done with.
    pub fn shrink(&mut self) {
        if self.start == self.input.len() {
            self.start = 0;
            self.input.clear();
            if self.input.capacity() > IDLE_BYTES {
                self.input = Vec::new();
            }
            self.arguments.clear();
            self.arguments.shrink_to(IDLE_ARGUMENTS);
        }
    }

    /// As [`shrink`](Self::shrink), though it must move the input that is pending to do so.
    pub(crate) fn trim(&mut self) {
        if self.input.capacity() > IDLE_BYTES.max(2 * self.pending_bytes()) {
            self.input = self.input[std::mem::take(&mut self.start)..].to_vec();
        }
        if self.announced == 0 {
            self.arguments.clear();
        }
        self.arguments.shrink_to(IDLE_ARGUMENTS.max(2 * self.arguments.len()));
    }

    #[cold]
    fn pass_over_discarded(&mut self) -> Result<Option<()>, FrameError> {
        while let Some(Discarded { bytes, arguments }) = self.discarded {
            let input = &self.input[self.start..];
            let (passed, rest) = match bytes {
                None if arguments == 0 => (0, None),
                None => {
                    let Some(bounds) = self.argument_at(0)? else { return Ok(None) };
                    (bounds.start, Some((Some(bounds.len()), arguments - 1)))
                }
                Some(0) => {
                    let Some(end) = line::end(input, 0)? else { return Ok(None) };
                    (end, Some((None, arguments)))
                }
                Some(_) if input.is_empty() => return Ok(None),
                Some(bytes) => {
                    let passed = bytes.min(input.len());
                    (passed, Some((Some(bytes - passed), arguments)))
                }
            };
            self.start += passed;
            self.discarded = rest.map(|(bytes, arguments)| Discarded { bytes, arguments });
        }
        Ok(Some(()))
    }

    /// Reads an array's length, or skips an empty line or array.
    #[inline]
    fn decode_count(&mut self) -> Result<Option<()>, FrameError> {
        let input = &self.input[self.start..];
        let header = match input.first() {
            None => None,
            Some(b'*') => line::length(input, 1)?,
            Some(b'\r') => line::end(input, 0)?.map(|end| (0, end)),
            Some(_) => return Err(not_resp(input)),
        };
        let Some((count, end)) = header else { return Ok(None) };
        self.announced = FrameError::at_most(count, self.max_arguments, "arguments")?;
        self.arguments.clear();
        self.decoded = end;
        if count == 0 {
            self.start += end;
        }
        Ok(Some(()))
    }

    #[inline]
    fn decode_argument(&mut self) -> Result<Option<()>, FrameError> {
        let Some(bounds) = self.argument_at(self.decoded)? else { return Ok(None) };
        Ok(line::end(&self.input[self.start..], bounds.end)?.map(|end| {
            self.arguments.push(bounds);
            self.decoded = end;
        }))
    }

    /// Where the bytes of the argument at `offset` will be, once its header is whole.
    #[inline]
    fn argument_at(&self, offset: usize) -> Result<Option<Range<usize>>, FrameError> {
        let input = &self.input[self.start..];
        let header = match input.get(offset) {
            None => None,
            Some(b'$') => line::length(input, offset + 1)?,
            Some(_) => return Err(FrameError::Malformed("an argument is not a bulk string")),
        };
        let Some((length, first)) = header else { return Ok(None) };
        Ok(Some(first..FrameError::at_most(length + first as u64, self.max_bytes, "bytes")?))
    }
}

#[cold]
fn not_resp(input: &[u8]) -> FrameError {
    if HTTP_METHODS.iter().any(|method| input.starts_with(method.as_bytes())) {
        return FrameError::Http;
    }
    FrameError::Malformed("a request is not an array of bulk strings")
}

impl<'a> Request<'a> {
    /// The argument at `index`, where 0 is the verb.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.arguments.get(index).map(|range| &self.frame[range.clone()])
    }

    /// The verb, and then the arguments.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let frame = self.frame;
        self.arguments.iter().map(move |range| &frame[range.clone()])
    }

    /// The whole requests right behind this one that differ only in their last argument: that
    /// argument, and the request's size. It stops at anything else, and at one above `max_bytes`.
    pub(crate) fn alike(&self, max_bytes: usize) -> impl Iterator<Item = (&'a [u8], usize)> {
        // `head` is the request through the `\r\n$` that opens its last argument.
        let before_last = self.arguments.iter().nth_back(1);
        let (head, mut rest) = (before_last.map(|range| &self.frame[..range.end + 3]), self.rest);
        std::iter::from_fn(move || {
            let head = head.filter(|head| rest.starts_with(head))?;
            let (length, first) = line::length(rest, head.len()).ok()??;
            let last = FrameError::at_most(length + first as u64, max_bytes, "bytes").ok()?;
            let request = rest.split_off(..line::end(rest, last).ok()??)?;
            Some((&request[first..last], request.len()))
        })
    }

    /// The request as it was sent.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.frame
    }
}
