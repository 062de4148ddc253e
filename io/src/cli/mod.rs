//! The command line: one file for each group of commands, and the few that they all use.
//!
//! Results go to standard output, through `Output`, and all else to standard error. A command ends with
//! an `Outcome`, which sets the exit code. Users' bytes reach a terminal only through `escape`, unless
//! `get --raw` asks for them, and no message repeats a password (`url_argument`). A command that changes
//! nothing gets its store from `look`.

mod choose;
mod declare;
mod escape;
mod export;
mod failure;
#[cfg(test)]
mod flag_tests;
mod forward;
mod forward_counts;
mod forward_hops;
mod forward_source;
mod forward_target;
mod forwarder;
mod import;
mod input;
mod listing;
mod login_args;
mod look;
mod manifest;
mod message_args;
mod operate;
mod output;
mod passwd;
mod password;
mod put;
mod rescue;
mod schedule;
mod serve;
mod settle;
mod stats;
mod stdio;
mod stop_signals;
mod store_args;
mod stream;
mod sweep;
mod table;
mod tail;
mod terminal;
mod units;
mod url_argument;
mod variable;
mod work;

use std::env;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use signal_hook::consts::SIGXFSZ;
use tracing::level_filters::LevelFilter;

use self::failure::{Failure, Outcome};
use self::output::Output;
use self::store_args::{COMMON, StoreArgs};

const EXAMPLES: &str = "\
Examples:
  leaseq declare jobs --dir data
  leaseq serve --dir data &
  leaseq put jobs 'resize 42' --addr 127.0.0.1:7411
  leaseq work jobs --addr 127.0.0.1:7411 --jobs 4 -- ./resize

Durations read like 30s and sizes like 64MiB.
The exit code is 0, or 1 for a failure, or 2 for wrong usage.";

/// Durable queues and streams, in a directory, behind a server or in a database
#[derive(Debug, Parser)]
#[command(name = "leaseq", version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    args: StoreArgs,
    /// Print JSON, for scripts
    #[arg(long, global = true, help_heading = COMMON)]
    json: bool,
    /// What to log on standard error: off, error, warn, info, debug or trace
    /// [default: info for serve, work and forward, warn for the others] [env: LEASEQ_LOG]
    #[arg(long, global = true, help_heading = COMMON, value_name = "LEVEL")]
    log: Option<LevelFilter>,
}

#[derive(Debug, Subcommand)]
enum Command {
    Serve(serve::Serve),
    Passwd(passwd::Passwd),
    /// Check a manifest, and list the queues that it declares
    Check(manifest::Manifest),
    /// Declare the queues and schedules of a manifest, and leave others alone
    Apply(manifest::Manifest),
    /// Print the manifest's JSON Schema
    Schema,
    Declare(declare::Declare),
    Settings(declare::Settings),
    Put(put::Put),
    Get(listing::Get),
    /// List ready, delayed and leased messages, and lease none
    Peek(listing::List),
    Find(listing::Find),
    Ack(settle::Ack),
    Nack(settle::Nack),
    Extend(settle::Extend),
    Release(settle::Release),
    Work(work::Work),
    Forward(forward::Forward),
    Stats(stats::Stats),
    /// List dead letters
    Dead(listing::List),
    Redrive(choose::Redrive),
    Discard(choose::Discard),
    Cancel(choose::Cancel),
    Move(choose::Move),
    Export(export::Export),
    Import(import::Import),
    /// Remove every message of a queue, leased and dead ones too
    Purge(operate::RemoveArgs),
    /// Remove a queue with all that it holds
    Drop(operate::RemoveArgs),
    /// Stop a queue's deliveries; puts and running leases go on
    Pause(operate::PauseArgs),
    /// End a pause
    Resume(operate::PauseArgs),
    Schedule(schedule::Schedule),
    Unschedule(schedule::Unschedule),
    /// List the schedules, with their next ticks
    Schedules,
    /// Declare, append to or drop a stream, or list its followers' positions
    #[command(subcommand)]
    Stream(stream::StreamCommand),
    Tail(tail::Tail),
    /// Check every record of a directory, and exit 1 on damage
    ///
    /// It changes nothing.
    Verify,
    /// List the records of a directory's log
    ///
    /// It changes nothing, and goes on past damage.
    Inspect,
    /// Copy all that is readable to a new directory, and report what is not
    ///
    /// The source stays as it is.
    Salvage(rescue::CopyArgs),
    /// Make a consistent copy of a directory, or of a running server
    ///
    /// The copy is written on this machine, and opens like any other directory.
    Backup(rescue::CopyArgs),
    /// Print a script that completes commands in a shell
    #[command(after_help = "Example:\n  source <(leaseq completions bash)")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

pub(crate) fn main() -> ExitCode {
    let Arguments { command, args, json, log } = match Arguments::read() {
        Ok(arguments) => arguments,
        Err(failure) => return failure.report(),
    };
    let level = log.unwrap_or(command.log_level());
    // The logger reports a failed write on standard error, and would panic if that is what failed.
    let logger = tracing_subscriber::fmt().log_internal_errors(false);
    // Another crate of the build may have turned colours on, even for a pipe.
    let logger = logger.with_ansi(false);
    logger.with_writer(output::stderr).with_target(false).with_max_level(level).init();
    // Caught, a limit on file size is an error like a full disk. If this fails, the limit ends the process.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());

    let mut output = Output::new(json);
    let outcome = command.run(&args, &mut output);
    outcome.and(output.flush()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

impl Arguments {
    /// As `parse`, but no complaint repeats a password.
    fn read() -> Outcome<Self> {
        let matches = Self::command().try_get_matches().map_err(|_| {
            // clap's error quotes the argument at fault. Parsing again with passwords hidden makes clap
            // print a safe error and exit, unless hiding them removed the mistake.
            Self::command().get_matches_from(env::args_os().map(url_argument::concealed));
            Failure::Usage("an argument that may hold a password is out of place".into())
        })?;
        url_argument::check_none_misplaced(&matches)?;
        let mut arguments =
            Self::from_arg_matches(&matches).map_err(|error| Failure::Usage(error.to_string()))?;
        if let (None, Some(level)) = (arguments.log, variable::get("LEASEQ_LOG")) {
            let advice = "LEASEQ_LOG must be off, error, warn, info, debug or trace";
            let level = level.to_string_lossy().parse();
            arguments.log = Some(level.map_err(|_| Failure::Usage(advice.into()))?);
        }
        Ok(arguments)
    }
}

impl Command {
    fn log_level(&self) -> LevelFilter {
        match self {
            Self::Serve(_) | Self::Work(_) | Self::Forward(_) => LevelFilter::INFO,
            _ => LevelFilter::WARN,
        }
    }

    fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        match self {
            Self::Serve(serve) => serve.run(args, output),
            Self::Check(manifest) => manifest.check(output),
            Self::Apply(manifest) => manifest.apply(args, output),
            Self::Schema => output.bytes(leaseq::QueueManifest::SCHEMA.as_bytes()),
            Self::Declare(declare) => declare.run(args, output),
            Self::Settings(settings) => look::at_any(args, |store| settings.run(store, output)),
            Self::Put(put) => args.with_any(|store| put.run(store, output)),
            Self::Get(get) => get.run(args, output),
            Self::Peek(list) => look::at_any(args, |store| list.peek(store, output)),
            Self::Find(find) => look::at_any(args, |store| find.run(store, output)),
            Self::Ack(ack) => args.with_any(|store| ack.run(store, output)),
            Self::Nack(nack) => args.with_any(|store| nack.run(store, output)),
            Self::Extend(extend) => args.with_any(|store| extend.run(store, output)),
            Self::Release(release) => args.with_any(|store| release.run(store, output)),
            Self::Work(work) => work.run(args, output),
            Self::Forward(forward) => forward.run(args, output),
            Self::Stats(stats) => stats.run(args, output),
            Self::Dead(list) => look::at_any(args, |store| list.dead(store, output)),
            Self::Redrive(redrive) => redrive.run(args, output),
            Self::Move(moving) => args.with(|store| moving.run(store, output)),
            Self::Export(export) => look::at_any(args, |store| export.run(store, output)),
            Self::Import(import) => args.with_any(|store| import.run(store, output)),
            Self::Stream(stream) => stream.run(args, output),
            Self::Passwd(passwd) => passwd.run(args, output),
            Self::Discard(discard) => args.with_any(|store| discard.run(store, output)),
            Self::Cancel(cancel) => args.with_any(|store| cancel.run(store, output)),
            Self::Purge(remove) => args.with_any(|store| remove.purge(store, output)),
            Self::Drop(remove) => args.with(|store| remove.drop_queue(store, output)),
            Self::Pause(pause) => args.with_any(|store| pause.set_paused(true, store, output)),
            Self::Resume(pause) => args.with_any(|store| pause.set_paused(false, store, output)),
            Self::Schedule(schedule) => schedule.run(args, output),
            Self::Unschedule(unschedule) => args.with_any(|store| unschedule.run(store, output)),
            Self::Schedules => look::at_any(args, |store| schedule::list(store, output)),
            Self::Tail(tail) => look::at(args, |store| tail.run(store, output)),
            Self::Verify => rescue::verify(args, output),
            Self::Inspect => rescue::inspect(args, output),
            Self::Salvage(copy) => copy.salvage(args, output),
            Self::Backup(copy) => copy.backup(args, output),
            Self::Completions { shell } => {
                // The script is built in memory, since the generator panics on a failed write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "leaseq", &mut script);
                output.bytes(&script)
            }
        }
    }
}
