//! Standard output for results, and standard error for notes and progress.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

use super::escape;
use super::failure::{Failure, Outcome};
use super::table::Table;

#[derive(Debug)]
pub(super) struct Output {
    stdout: BufWriter<Stdout>,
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
        Self { is_terminal: stdout.is_terminal(), stdout: BufWriter::new(stdout), is_json }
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
    let _ = writeln!(io::stderr(), "{}", escape::message(&text.to_string()));
}

/// A line of progress, shown only at a terminal and cleared when it is dropped.
pub(super) fn progress(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

fn unwritten(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::ReaderLeft,
        _ => Failure::io("write to standard output", error),
    }
}
