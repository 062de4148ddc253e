//! Standard input as payloads.

use std::io::{BufRead, BufReader, Read};

use super::failure::{Failure, Outcome};

/// The most that any engine takes, so input with no line end cannot use up the memory.
const PAYLOAD_BYTES: usize = leaseq::internal::BATCH_BYTES;
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Split {
    /// Text. The line end, LF or CRLF, and a byte-order mark are no part of a payload.
    Lines,
    Nul,
    Never,
}

#[derive(Debug)]
pub(super) struct Lines<R> {
    input: BufReader<R>,
    split: Split,
    is_first: bool,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(input: R, split: Split) -> Self {
        Self { input: BufReader::with_capacity(BUFFER_BYTES, input), split, is_first: true }
    }

    /// Whether [`read`](Self::read) would return a payload without waiting for input.
    pub(super) fn is_ready(&self) -> bool {
        self.end().is_some_and(|end| self.input.buffer().contains(&end))
    }

    pub(super) fn read(&mut self) -> Outcome<Option<Vec<u8>>> {
        let (is_first, end) = (std::mem::take(&mut self.is_first), self.end());
        let mut payload = Vec::new();
        // With room for a byte-order mark, a line end, and one byte too many.
        let mut input = (&mut self.input).take(PAYLOAD_BYTES as u64 + 6);
        let read = match end {
            Some(end) => input.read_until(end, &mut payload),
            None if is_first => input.read_to_end(&mut payload),
            None => return Ok(None),
        };
        read.map_err(|error| Failure::io("read standard input", error))?;

        if is_first && self.split == Split::Lines {
            drop_byte_order_mark(&mut payload)?;
            refuse_bare_returns(&payload)?;
        }
        if payload.is_empty() && end.is_some() {
            return Ok(None);
        }
        if payload.pop_if(|last| Some(*last) == end) == Some(b'\n') {
            payload.pop_if(|last| *last == b'\r');
        }
        if payload.len() > PAYLOAD_BYTES {
            return Err(Failure::Failed("a payload goes on past the limit of 64 MiB".into()));
        }
        Ok(Some(payload))
    }

    fn end(&self) -> Option<u8> {
        match self.split {
            Split::Lines => Some(b'\n'),
            Split::Nul => Some(0),
            Split::Never => None,
        }
    }
}

/// Such a file would pass for one long line.
fn refuse_bare_returns(first_line: &[u8]) -> Outcome {
    if first_line.ends_with(b"\n") || !first_line.trim_ascii_end().contains(&b'\r') {
        return Ok(());
    }
    let text = "the lines of standard input end in CR alone; convert it with tr, \
                or store it as it is with --whole";
    Err(Failure::Failed(text.into()))
}

fn drop_byte_order_mark(line: &mut Vec<u8>) -> Outcome {
    match line[..] {
        [0xef, 0xbb, 0xbf, ..] => drop(line.drain(..3)),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            let text = "standard input is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`, \
                        or store it as it is with --whole";
            return Err(Failure::Failed(text.into()));
        }
        _ => {}
    }
    Ok(())
}
