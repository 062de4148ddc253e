//! `leaseq import`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;
use leaseq::{ErrorKind, Message, QueueStore};
use leaseq_io::operator::parse_line;
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::output::{self, Output};
use super::stdio::{self, Blocking};

/// Room for the largest payload with every byte escaped.
const LINE_BYTES: u64 = 400 << 20;
const BATCH_MESSAGES: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

/// Store the JSON lines of `leaseq export`, or your own, such as {"payload":"resize 42","priority":7}
///
/// Every line is checked before any is stored. Each message gets a new id and starts with no attempts spent, a dead letter
/// too.
#[derive(Debug, Args)]
pub(super) struct Import {
    /// The queue's name
    queue: String,
    /// The file [default: standard input]
    file: Option<PathBuf>,
    /// Start at this line, to go on after an import that was stopped
    #[arg(long, value_name = "N", default_value_t = 1)]
    from_line: u64,
}

/// A line's number and its message.
type Line = (u64, Message<'static>);

#[derive(Default)]
struct Counts {
    imported: u64,
    duplicates: u64,
}

impl Import {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        store.stats(&self.queue)?;
        let input: Box<dyn Read> = match self.file.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => Box::new(
                stdio::open(path).map_err(|it| Failure::io(format_args!("read {path:?}"), it))?,
            ),
            None => Box::new(Blocking(io::stdin())),
        };
        let (copy, total) =
            self.check(input, store).map_err(|it| it.noting("nothing was stored"))?;

        let progress = output::progress("{human_pos}/{human_len} imported, {eta} left");
        progress.set_length(total);
        let (mut counts, mut batch, mut bytes) = (Counts::default(), Vec::new(), 0);
        self.each_line(copy, |number, text| {
            batch.push((number, parse(number, text)?));
            bytes += text.len();
            if batch.len() == BATCH_MESSAGES || bytes >= BATCH_BYTES {
                self.send(store, &batch, &mut counts)?;
                progress.inc(batch.len() as u64);
                (batch, bytes) = (Vec::new(), 0);
            }
            Ok(())
        })?;
        self.send(store, &batch, &mut counts)?;
        drop(progress);
        let Counts { imported, duplicates } = counts;
        let rest = if duplicates > 0 {
            format!(", and left out {duplicates} whose dedupe key was taken")
        } else {
            String::new()
        };
        output.change(
            format_args!("imported {imported}{rest}"),
            json!({ "imported": imported, "duplicates": duplicates }),
        )
    }

    /// Returns a copy of the input, which may be a pipe, and how many messages it has.
    fn check(&self, input: impl Read, store: &dyn QueueStore) -> Outcome<(File, u64)> {
        let uncopied = |error| Failure::io("copy the input to a temporary file", error);
        let mut copy = BufWriter::new(tempfile::tempfile().map_err(uncopied)?);
        let (progress, features) =
            (output::progress("{spinner} {human_pos} lines checked"), store.features());
        let mut next_line = 1;
        self.each_line(leaseq_io::decoded(input), |number, text| {
            let checked = features.check_batch(&[parse(number, text)?], usize::MAX);
            checked.map_err(|error| Failure::Failed(format!("line {number}: {error}")))?;
            progress.inc(1);
            // Blank lines keep the numbers.
            io::copy(&mut io::repeat(b'\n').take(number - next_line), &mut copy)
                .map_err(uncopied)?;
            next_line = number + 1;
            copy.write_all(text).and_then(|()| copy.write_all(b"\n")).map_err(uncopied)
        })?;
        let mut copy = copy.into_inner().map_err(|error| uncopied(error.into_error()))?;
        copy.rewind().map_err(uncopied).map(|()| (copy, progress.position()))
    }

    /// Leaves out blank lines, and those before `from_line`.
    fn each_line(&self, input: impl Read, mut take: impl FnMut(u64, &[u8]) -> Outcome) -> Outcome {
        let (mut input, mut line) = (BufReader::new(input), Vec::new());
        for number in 1.. {
            line.clear();
            let read = input.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line);
            match read.map_err(|error| Failure::io("read the input", error))? as u64 {
                0 => break,
                LINE_BYTES => {
                    return Err(Failure::Failed(format!("line {number} is longer than 400 MiB")));
                }
                _ => {}
            }
            // Files that were joined have a byte-order mark in the middle.
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if number >= self.from_line && !text.is_empty() {
                take(number, text)?;
            }
        }
        Ok(())
    }

    fn send(&self, store: &dyn QueueStore, batch: &[Line], counts: &mut Counts) -> Outcome {
        let (Some(&(first, _)), Some(&(last, _))) = (batch.first(), batch.last()) else {
            return Ok(());
        };
        let messages: Vec<_> = batch.iter().map(|line| line.1.clone()).collect();
        match store.enqueue_batch(&self.queue, &messages) {
            Ok(answers) => {
                let duplicates =
                    answers.iter().filter(|answer| answer.is_duplicate()).count() as u64;
                counts.imported += answers.len() as u64 - duplicates;
                counts.duplicates += duplicates;
                Ok(())
            }
            Err(error) if error.is_outcome_unknown() => Err(Failure::from(error).noting(
                format_args!("the lines before {first} are stored, and those up to {last} may be"),
            )),
            // A refused batch stores nothing, so sending its halves in turn finds the line at fault.
            Err(error)
                if first < last
                    && matches!(error.kind(), ErrorKind::Full | ErrorKind::TooLarge) =>
            {
                let (front, back) = batch.split_at(batch.len() / 2);
                self.send(store, front, counts).and_then(|()| self.send(store, back, counts))
            }
            Err(error) => Err(Failure::from(error).noting(format_args!(
                "stopped at line {first}, with {} stored; go on with --from-line {first}",
                counts.imported
            ))),
        }
    }
}

fn parse(number: u64, text: &[u8]) -> Outcome<Message<'static>> {
    parse_line(text, SystemTime::now())
        .map_err(|fault| Failure::Failed(format!("line {number}: {fault}")))
}
