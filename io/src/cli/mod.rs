//! The command line.

mod failure;
mod password;
mod serve;
mod units;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

/// Durable queues and streams.
#[derive(Debug, Parser)]
#[command(name = "leaseq", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Serve(serve::Serve),
}

pub(crate) fn main() -> ExitCode {
    let Command::Serve(serve) = Arguments::parse().command;
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(LevelFilter::INFO).init();
    serve.run().map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
