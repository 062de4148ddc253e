//! A program's output as whole lines, and its end.

/// A longer line is passed on in pieces.
const LONGEST_LINE_BYTES: usize = 16 << 20;
/// With the program's name and status, it fits into a message's last error.
const TAIL_BYTES: usize = 768;

/// Holds back the start of a line until its end has come.
#[derive(Default)]
pub(super) struct Lines {
    start: Vec<u8>,
}

impl Lines {
    /// Has `write` take the lines that `bytes` complete. No bytes mark the end, and it then gets what is left.
    pub(super) fn add<E>(
        &mut self,
        bytes: &[u8],
        write: impl FnOnce(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (ends, rest) = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(last) => bytes.split_at(last + 1),
            None if bytes.is_empty() || self.start.len() >= LONGEST_LINE_BYTES => (bytes, &[][..]),
            None => {
                self.start.extend_from_slice(bytes);
                return Ok(());
            }
        };
        self.start.extend_from_slice(ends);
        write(&std::mem::replace(&mut self.start, rest.to_vec()))
    }
}

/// The last bytes of an output.
#[derive(Default)]
pub(super) struct Tail {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Tail {
    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        let excess = self.bytes.len().saturating_sub(TAIL_BYTES);
        self.bytes.drain(..excess);
        self.is_cut |= excess > 0;
    }

    /// Of [`TAIL_BYTES`] at most, and from the start of a line if one is left.
    pub(super) fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        let text = text.trim();
        // A bad byte has become three.
        let start = (text.len().saturating_sub(TAIL_BYTES)..).find(|&at| text.is_char_boundary(at));
        match start.map_or(text, |start| &text[start..]) {
            end if !self.is_cut && end.len() == text.len() => end.to_owned(),
            end => format!("…{}", end.split_once('\n').map_or(end, |(_, lines)| lines)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_output_is_split_each_write_is_whole_lines_and_nothing_is_lost() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let all: Vec<_> =
                (0..random.usize(1..60)).map(|_| b"ab\n"[random.usize(..3)]).collect();
            let (mut lines, mut writes) = (Lines::default(), Vec::new());
            for piece in all.chunks(random.usize(1..9)).chain([&[][..]]) {
                let write = |bytes: &[u8]| {
                    writes.push(bytes.to_vec());
                    Ok::<_, ()>(())
                };
                lines.add(piece, write).unwrap();
            }
            assert_eq!(writes.concat(), all);
            assert!(writes[..writes.len() - 1].iter().all(|write| write.ends_with(b"\n")));
        }
    }

    #[test]
    fn tail_is_short_and_starts_at_a_line() {
        let text = |bytes: &[u8]| {
            let mut tail = Tail::default();
            bytes.chunks(100).for_each(|piece| tail.add(piece));
            tail.text()
        };
        assert_eq!(text(b"one\ntwo\n"), "one\ntwo");
        assert_eq!(text(("x".repeat(5000) + "\nthe cause\n").as_bytes()), "…the cause");
        assert_eq!(text(&[0xff; 700]), format!("…{}", "\u{fffd}".repeat(TAIL_BYTES / 3)));
    }
}
