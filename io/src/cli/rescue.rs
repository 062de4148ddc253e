//! `leaseq verify`, `inspect`, `salvage` and `backup`. None of them changes its source.

use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::Args;
use leaseq::Skipped;
use leaseq::rescue::{self, Entry, Progress, Stage, Verified};
use leaseq_io::Reached;
use serde_json::{Value, json};

use super::escape;
use super::failure::{Failure, Outcome, even_if_unread};
use super::output::{self, Output, Row};
use super::store_args::{self, Selection, StoreArgs};
use super::table::or_dash;
use super::units::{counted, size};

/// How many records share their columns' widths.
const PAGE_RECORDS: usize = 1000;

#[derive(Debug, Args)]
pub(super) struct CopyArgs {
    /// A directory that does not exist yet, or is empty
    #[arg(long, value_name = "NEW")]
    to: PathBuf,
}

pub(super) fn verify(args: &StoreArgs, output: &mut Output) -> Outcome {
    let verified = rescue::verify(source(args, "verify")?, progress_bar())?;
    let Verified { segments, records, bytes, torn_bytes, ref damage, .. } = verified;
    let (files, all) = (counted(segments, "segment"), counted(records, "record"));
    let text = format!("read {all} in {files}, {}", size(bytes));
    let totals = json!({ "segments": segments, "records": records, "bytes": bytes });
    even_if_unread(report(&text, totals, torn_bytes, damage, output))?;
    if damage.is_empty() {
        return Ok(());
    }
    let text = "the directory is damaged; restore a backup, or keep the rest with `leaseq salvage`";
    Err(Failure::Failed(text.into()))
}

pub(super) fn inspect(args: &StoreArgs, output: &mut Output) -> Outcome {
    let directory = source(args, "inspect")?;
    // At a terminal the rows show the progress, and a bar would be drawn over them.
    let mut bar = (!output.is_terminal()).then(progress_bar);
    let (mut listing, mut page, mut printed) = (output.listing(), Vec::new(), Ok(()));
    let each = |entry: &Entry| {
        page.push(entry.clone());
        if page.len() == PAGE_RECORDS {
            printed = listing.add(&std::mem::take(&mut page));
        }
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let progress = move |progress| bar.iter_mut().for_each(|show| show(progress));
    let verified = rescue::inspect(directory, each, progress)?;
    printed?;
    listing.add(&page)?;
    listing.finish("the log has no records")?;
    for Skipped { file, offset, cause, .. } in &verified.damage {
        output::note(format_args!("{} is damaged at offset {offset}: {cause}", file.display()));
    }
    Ok(())
}

impl CopyArgs {
    pub(super) fn salvage(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let saved = rescue::salvage(source(args, "salvage")?, &self.to, progress_bar())?;
        let mut text = format!(
            "copied {} in {} and {} in {} to {}",
            counted(saved.messages, "message"),
            counted(saved.queues, "queue"),
            counted(saved.events, "event"),
            counted(saved.streams, "stream"),
            self.to.display()
        );
        if saved.corrected_bytes > 0 {
            text += &format!(", with {} put right", counted(saved.corrected_bytes, "damaged byte"));
        }
        let totals = json!({
            "corrected_bytes": saved.corrected_bytes,
            "queues": saved.queues,
            "messages": saved.messages,
            "streams": saved.streams,
            "events": saved.events,
        });
        report(&text, totals, saved.torn_bytes, &saved.damage, output)
    }

    pub(super) fn backup(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let copied = match args.selection()? {
            Selection::Directory(directory) => {
                store_args::check_holds_data(&directory)?;
                let copy = || rescue::backup(&directory, &self.to, progress_bar());
                match store_args::sharing().reach(&directory, copy)? {
                    Reached::Own(copied) => copied,
                    Reached::Attached(client) => client.backup(&self.to, progress_bar())?,
                }
            }
            server => args.connect(server)?.backup(&self.to, progress_bar())?,
        };
        let (files, bytes) = (counted(copied.files, "file"), size(copied.bytes));
        let text = format!("copied {files}, {bytes}, to {}", self.to.display());
        output.change(text, json!({ "files": copied.files, "bytes": copied.bytes }))
    }
}

fn source(args: &StoreArgs, command: &str) -> Outcome<PathBuf> {
    if args.addr.is_some() || args.socket.is_some() {
        let text = format!("{command} needs --dir DIR; a running server has `backup` for that");
        return Err(Failure::Usage(text));
    }
    let directory = args.directory(command)?;
    store_args::check_holds_data(&directory).map(|()| directory)
}

fn progress_bar() -> impl FnMut(Progress) {
    let bar =
        output::progress("{msg} {wide_bar} {binary_bytes} of {binary_total_bytes}, {eta} left");
    move |progress| {
        bar.set_message(if progress.stage == Stage::Checking { "checking" } else { "copying" });
        bar.set_length(progress.total_bytes);
        bar.set_position(progress.done_bytes);
    }
}

fn report(
    text: &str,
    mut totals: Value,
    torn_bytes: u64,
    damage: &[Skipped],
    output: &mut Output,
) -> Outcome {
    totals["torn_bytes"] = torn_bytes.into();
    totals["damage"] = damage.iter().map(Row::json).collect();
    output.result(text, totals)?;
    if output.is_json() {
        return Ok(());
    }
    if torn_bytes > 0 {
        let torn = size(torn_bytes);
        output
            .line(format_args!("{torn} after the last sync is incomplete, as a crash leaves it"))?;
    }
    if damage.is_empty() {
        return output.line("no damage");
    }
    output.line(format_args!("could not read {}:", counted(damage.len(), "part")))?;
    output.table(damage)
}

impl Row for Skipped {
    const TITLES: &[&str] = &["FILE", "OFFSET", "BYTES", "CAUSE"];

    fn cells(&self, _: bool) -> Vec<String> {
        let file = escape::cell(self.file.as_os_str().as_encoded_bytes());
        vec![file, self.offset.to_string(), self.bytes.to_string(), escape::message(&self.cause)]
    }

    fn json(&self) -> Value {
        let Self { file, offset, bytes, cause, .. } = self;
        json!({ "file": file.to_string_lossy(), "offset": offset, "bytes": bytes, "cause": cause })
    }
}

impl Row for Entry {
    const TITLES: &[&str] = &["SEGMENT", "OFFSET", "BYTES", "KIND", "SUBJECT", "SUMMARY"];

    fn cells(&self, _: bool) -> Vec<String> {
        vec![
            self.segment.to_string(),
            self.offset.to_string(),
            self.bytes.to_string(),
            self.kind.to_string(),
            or_dash((!self.subject.is_empty()).then(|| escape::cell(&self.subject))),
            escape::message(&self.summary),
        ]
    }

    fn json(&self) -> Value {
        let Self { segment, offset, bytes, kind, subject, summary, .. } = self;
        json!({
            "segment": segment,
            "offset": offset,
            "bytes": bytes,
            "kind": kind,
            "subject": subject,
            "summary": summary,
        })
    }
}
