//! Standard output for results, and standard error for notes and progress.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use parking_lot::Mutex;
use serde_json::Value;

use super::failure::{Failure, Outcome, even_if_unread};
use super::stdio::{self, Blocking};
use super::table::Table;
use super::{escape, terminal};
use crate::supervisor::WIPE_LINE;

static LAST_PROGRESS: LazyLock<Mutex<WeakProgressBar>> = LazyLock::new(Mutex::default);

#[derive(Debug)]
pub(super) struct Output {
    stdout: BufWriter<Blocking<Stdout>>,
    is_json: bool,
    is_terminal: bool,
}

/// Something that is listed, for people or for scripts.
pub(super) trait Row {
    const TITLES: &[&str];

    /// A cell for each title. With `is_brief`, long ones may be cut.
    fn cells(&self, is_brief: bool) -> Vec<String>;

    fn json(&self) -> Value;
}

/// A table or a JSON array that is printed a page at a time, so that its length costs no memory.
#[derive(Debug)]
pub(super) struct Listing<'a> {
    output: &'a mut Output,
    table: Option<Table>,
    rows: usize,
}

impl Output {
    pub(super) fn new(is_json: bool) -> Self {
        let stdout = io::stdout();
        Self {
            is_terminal: stdout.is_terminal(),
            stdout: BufWriter::new(Blocking(stdout)),
            is_json,
        }
    }

    pub(super) fn is_json(&self) -> bool {
        self.is_json
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> Outcome {
        self.stdout.write_all(bytes).map_err(unwritten)
    }

    pub(super) fn line(&mut self, line: impl Display) -> Outcome {
        writeln!(self.stdout, "{line}").map_err(unwritten)
    }

    pub(super) fn json(&mut self, value: &Value) -> Outcome {
        self.line(escape::json(value))
    }

    /// One line, in whichever form was asked for.
    pub(super) fn result(&mut self, text: impl Display, json: Value) -> Outcome {
        if self.is_json { self.json(&json) } else { self.line(escape::message(&text.to_string())) }
    }

    /// As [`result`](Self::result), for a change that has been made. A failure says so, or the change
    /// might be made again.
    pub(super) fn change(&mut self, text: impl Display, json: Value) -> Outcome {
        let printed = self.result(&text, json).and_then(|()| self.flush());
        even_if_unread(printed)
            .map_err(|failure| failure.noting(format_args!("{text} all the same")))
    }

    pub(super) fn table<R: Row>(&mut self, rows: &[R]) -> Outcome {
        let cells = rows.iter().map(|row| row.cells(self.is_terminal));
        self.bytes(Table::new(R::TITLES).render(cells).as_bytes())
    }

    pub(super) fn listing(&mut self) -> Listing<'_> {
        Listing { output: self, table: None, rows: 0 }
    }

    pub(super) fn flush(&mut self) -> Outcome {
        self.stdout.flush().map_err(unwritten)
    }

    /// Flushes, and if the output is a file, makes it survive a power cut.
    pub(super) fn sync(&mut self) -> Outcome {
        self.flush()?;
        stdio::sync_stdout().map_err(|error| Failure::io("sync standard output", error))
    }
}

impl Listing<'_> {
    pub(super) fn add<R: Row>(&mut self, rows: &[R]) -> Outcome {
        if self.output.is_json {
            for (index, row) in (self.rows..).zip(rows) {
                self.output.bytes(if index == 0 { b"[\n" } else { b",\n" })?;
                self.output.bytes(escape::json(&row.json()).as_bytes())?;
            }
        } else {
            let cells = rows.iter().map(|row| row.cells(self.output.is_terminal));
            let text = self.table.get_or_insert_with(|| Table::new(R::TITLES)).render(cells);
            self.output.bytes(text.as_bytes())?;
        }
        self.rows += rows.len();
        Ok(())
    }

    /// Ends the list. A person is told `if_empty` in place of a table with no rows.
    pub(super) fn finish(self, if_empty: impl Display) -> Outcome {
        match (self.output.is_json, self.rows) {
            (true, 0) => self.output.line("[]")?,
            (true, _) => self.output.line("\n]")?,
            (false, 0) => note(if_empty),
            (false, _) => {}
        }
        self.output.flush()
    }
}

/// Tells a person something that is no part of the result. A failure to do so has nowhere to go.
pub(super) fn note(text: impl Display) {
    let line = escape::message(&text.to_string()) + "\n";
    let _ = stderr().write_all(line.as_bytes());
}

/// Standard error, for a line of text. A line of progress is wiped first, and comes back below it.
pub(super) fn stderr() -> impl Write {
    let mut stderr = Blocking(io::stderr());
    if LAST_PROGRESS.lock().upgrade().is_some_and(|it| !it.is_hidden() && !it.is_finished()) {
        let _ = stderr.write_all(WIPE_LINE);
    }
    stderr
}

/// A line of progress, shown only in a terminal's foreground and cleared when it is dropped.
pub(super) fn progress(template: &str) -> ProgressBar {
    if terminal::is_background(io::stderr()) {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    let progress = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    *LAST_PROGRESS.lock() = progress.downgrade();
    progress
}

/// Shows that one long call is under way. A quick one shows nothing.
pub(super) fn while_waiting<T>(doing: &'static str, call: impl FnOnce() -> T) -> T {
    let (progress, (running, has_ended)) =
        (progress("{spinner} {msg}, {elapsed}"), mpsc::channel::<()>());
    if progress.is_hidden() {
        return call();
    }
    thread::scope(|scope| {
        let _unshown = thread::Builder::new().spawn_scoped(scope, move || {
            while has_ended.recv_timeout(Duration::from_millis(250))
                == Err(RecvTimeoutError::Timeout)
            {
                progress.set_message(doing);
                progress.tick();
            }
        });
        let _running = running;
        call()
    })
}

fn unwritten(error: io::Error) -> Failure {
    match error.kind() {
        // The second is from a socket whose reader left with bytes unread.
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Failure::ReaderLeft,
        _ => Failure::io("write to standard output", error),
    }
}
