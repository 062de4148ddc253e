//! The pieces that requests and replies share.

use super::error::FrameError;

/// As many digits as always fit a `u64`.
const LENGTH_DIGITS: usize = 19;

/// Reads `<digits>\r\n` at `start`. Returns the number and where the line ends, once it is whole.
#[inline]
pub(super) fn length(input: &[u8], start: usize) -> Result<Option<(u64, usize)>, FrameError> {
    let mut number = 0;
    for (digits, &byte) in input[start..].iter().enumerate() {
        match byte {
            b'0'..=b'9' if digits < LENGTH_DIGITS => number = number * 10 + u64::from(byte - b'0'),
            b'\r' if digits > 0 => return Ok(end(input, start + digits)?.map(|end| (number, end))),
            _ => return Err(FrameError::Malformed("a length is not a number of up to 19 digits")),
        }
    }
    Ok(None)
}

/// Reads `\r\n` at `start`, and returns where it ends.
#[inline]
pub(super) fn end(input: &[u8], start: usize) -> Result<Option<usize>, FrameError> {
    match input.get(start..).and_then(<[u8]>::first_chunk) {
        Some(b"\r\n") => Ok(Some(start + 2)),
        Some(_) => Err(FrameError::Malformed("a value does not end in CRLF")),
        None => Ok(None),
    }
}
