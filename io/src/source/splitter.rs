//! Cuts a byte stream into lines, in bounded memory however long a line is.

use std::io::{self, BufRead, BufReader, Read};
use std::mem;

const READ_BYTES: usize = 64 << 10;

/// A line without its `\n` or `\r\n`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct RawLine {
    /// As much of its start as the limit allows.
    pub(crate) kept: Vec<u8>,
    pub(crate) length_bytes: u64,
}

pub(crate) struct Splitter<R> {
    input: BufReader<R>,
    max_line_bytes: usize,
    partial: RawLine,
    ends_in_return: bool,
    /// A terminal can be read again after its end, and would block.
    has_ended: bool,
}

impl<R: Read> Splitter<R> {
    pub(crate) fn new(input: R, max_line_bytes: usize) -> Self {
        let (input, partial) = (BufReader::with_capacity(READ_BYTES, input), RawLine::default());
        Self { input, max_line_bytes, partial, ends_in_return: false, has_ended: false }
    }

    /// Up to `most` lines, or none at the end of the input. It reads only while it has no whole line,
    /// so a line never waits for the next, and a batch is at most one line and one read in size.
    pub(crate) fn read(&mut self, most: usize) -> io::Result<Vec<RawLine>> {
        let mut lines = Vec::new();
        while !self.has_ended
            && lines.len() < most
            && (lines.is_empty() || !self.input.buffer().is_empty())
        {
            match self.advance() {
                Ok(line) => lines.extend(line),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(lines)
    }

    /// Consumes buffered bytes up to the first line end, and returns the line if that completes one.
    fn advance(&mut self) -> io::Result<Option<RawLine>> {
        let buffered = self.input.fill_buf()?;
        if buffered.is_empty() {
            self.has_ended = true;
            return Ok(Some(mem::take(&mut self.partial)).filter(|line| line.length_bytes > 0));
        }
        let taken = { buffered }.skip_until(b'\n')?;
        let ended = buffered[..taken].strip_suffix(b"\n");
        let (piece, is_whole) = (ended.unwrap_or(buffered), ended.is_some());
        let room = self.max_line_bytes - self.partial.kept.len();
        self.partial.kept.extend_from_slice(&piece[..piece.len().min(room)]);
        self.partial.length_bytes += piece.len() as u64;
        self.ends_in_return = piece.last().map_or(self.ends_in_return, |&byte| byte == b'\r');
        self.input.consume(taken);
        if !is_whole {
            return Ok(None);
        }
        let mut line = mem::take(&mut self.partial);
        line.length_bytes -= u64::from(mem::take(&mut self.ends_in_return));
        line.kept.truncate(usize::try_from(line.length_bytes).unwrap_or(usize::MAX));
        Ok(Some(line))
    }
}
