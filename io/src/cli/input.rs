//! Text from a file or a pipe, and standard input as payloads.

use std::io::{self, BufRead, BufReader, Read};

use leaseq::internal::{BATCH_BYTES, BATCH_OPERATIONS};
use leaseq_io::{Splitter, decoded};

use super::failure::{Failure, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Split {
    /// Text. The line end, LF or CRLF, and a byte-order mark are no part of a payload.
    Lines,
    Nul,
    Never,
}

/// Passes the payloads of `input` to `send`, those that arrive together in one batch. No payload waits
/// for a later one. One past `BATCH_BYTES`, the most that any store takes, is an error. The capacity of
/// `input` must be below that.
pub(super) fn for_each_batch(
    mut input: BufReader<impl Read>,
    split: Split,
    mut send: impl FnMut(Vec<Vec<u8>>) -> Outcome,
) -> Outcome {
    let unreadable = |error: io::Error| Failure::io("read standard input", error);
    let too_long = || Failure::Failed("a payload goes on past the limit of 64 MiB".into());
    if split == Split::Never {
        let mut whole = Vec::new();
        input.take(BATCH_BYTES as u64 + 1).read_to_end(&mut whole).map_err(unreadable)?;
        return if whole.len() > BATCH_BYTES { Err(too_long()) } else { send(vec![whole]) };
    }
    // `decoded` waits for three bytes, so a first line such as "1\n" would wait for the second. Input
    // that starts with ASCII has no byte-order mark, and need not go through it.
    let Some(is_ascii) = input.fill_buf().map_err(unreadable)?.first().map(u8::is_ascii) else {
        return Ok(());
    };
    let (is_text, capacity) = (split == Split::Lines, input.capacity());
    let input: Box<dyn Read> =
        if is_text && !is_ascii { Box::new(decoded(input)) } else { Box::new(input) };
    let (input, separator) =
        (BufReader::with_capacity(capacity, input), if is_text { b'\n' } else { 0 });
    let mut splitter = Splitter::new(input, separator, BATCH_BYTES).ending_at_long_line();
    let mut is_first = true;
    loop {
        let lines = splitter.read(BATCH_OPERATIONS).map_err(unreadable)?;
        // The buffer is smaller than the limit, so only a batch's first line can be too long.
        let Some(line) = lines.first() else { return Ok(()) };
        // Lines that end in CR alone would be stored as one message.
        let is_only_line = std::mem::take(&mut is_first) && splitter.has_ended();
        if is_text && is_only_line && line.kept.trim_ascii_end().contains(&b'\r') {
            let text = "the lines of standard input end in CR alone; convert it with tr, \
                        or store it as it is with --whole";
            return Err(Failure::Failed(text.into()));
        }
        if line.length_bytes > BATCH_BYTES as u64 {
            return Err(too_long());
        }
        // Output of `find -print0` would be stored as one message, and UTF-16 as garbled ones.
        let binary = lines.iter().position(|line| is_text && line.kept.contains(&0));
        let sound = lines.into_iter().take(binary.unwrap_or(usize::MAX));
        send(sound.map(|line| line.kept).collect())?;
        if binary.is_some() {
            let text = "a line holds a NUL byte; split at those with -0, store binary input with \
                        --whole, or give UTF-16 its byte-order mark";
            return Err(Failure::Failed(text.into()));
        }
    }
}
