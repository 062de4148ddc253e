//! What a command works on: a directory or a server.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use leaseq::Engine;
use leaseq_io::{Client, ClientOptions};

use super::failure::{Failure, Outcome};
use super::store::Store;
use super::{COMMON, password};

const DIR_VARIABLE: &str = "LEASEQ_DIR";
const ADDR_VARIABLE: &str = "LEASEQ_ADDR";

#[derive(Debug, Args)]
#[command(next_help_heading = COMMON)]
pub(super) struct Place {
    /// Work on a directory that nobody has open [env: LEASEQ_DIR]
    #[arg(long, global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Work on a running server [env: LEASEQ_ADDR]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    pub(super) addr: Option<String>,
    /// The server's Unix socket, to connect to or for `serve` to listen on
    #[arg(long, global = true, value_name = "PATH")]
    pub(super) socket: Option<PathBuf>,
    /// A file with the server's password [default: $LEASEQ_PASSWORD]
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

pub(super) enum Target {
    Directory(PathBuf),
    Server(Client),
}

impl Place {
    /// Runs `command` on a store that exists, and closes it.
    pub(super) fn with(&self, command: impl FnOnce(&Store) -> Outcome) -> Outcome {
        self.target()?.existing()?.run(command)
    }

    /// As [`with`](Self::with), but a directory is created if need be.
    pub(super) fn creating(&self, command: impl FnOnce(&Store) -> Outcome) -> Outcome {
        self.target()?.run(command)
    }

    /// An option wins over the environment. There is no default, lest a purge find the wrong store.
    pub(super) fn target(&self) -> Outcome<Target> {
        let usage = |text: &str| Err(Failure::Usage(text.into()));
        match (&self.dir, &self.addr, &self.socket) {
            (Some(dir), None, None) => Ok(Target::Directory(dir.clone())),
            (None, Some(addr), None) => self.connect(addr),
            (None, None, Some(socket)) => {
                Ok(Target::Server(self.client_options()?.connect_socket(socket)?))
            }
            (None, None, None) => match (variable(DIR_VARIABLE), variable(ADDR_VARIABLE)) {
                (Some(dir), None) => Ok(Target::Directory(dir)),
                (None, Some(addr)) => self.connect(&addr.to_string_lossy()),
                (None, None) => usage("say where the queues are: --dir DIR, or --addr HOST:PORT"),
                _ => usage("LEASEQ_DIR and LEASEQ_ADDR are both set; choose with --dir or --addr"),
            },
            _ => usage("give only one of --dir, --addr and --socket"),
        }
    }

    /// The directory, for a command that cannot work through a server.
    pub(super) fn directory(&self, command: &str) -> Outcome<PathBuf> {
        let missing = || Failure::Usage(format!("{command} needs --dir DIR"));
        self.dir.clone().or_else(|| variable(DIR_VARIABLE)).ok_or_else(missing)
    }

    pub(super) fn password(&self) -> Outcome<Option<Vec<u8>>> {
        password::find(self.password_file.as_deref())
    }

    fn connect(&self, addr: &str) -> Outcome<Target> {
        if addr.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
            let text = "write the address like 127.0.0.1:7411, or give a Unix socket with --socket";
            return Err(Failure::Usage(text.into()));
        }
        Ok(Target::Server(self.client_options()?.connect(addr)?))
    }

    fn client_options(&self) -> Outcome<ClientOptions> {
        Ok(self.password()?.into_iter().fold(Client::options(), ClientOptions::password))
    }
}

impl Target {
    pub(super) fn existing(self) -> Outcome<Self> {
        if let Self::Directory(path) = &self {
            check_holds_data(path)?;
        }
        Ok(self)
    }

    fn run(self, command: impl FnOnce(&Store) -> Outcome) -> Outcome {
        match self {
            Self::Server(client) => command(&Store::Server(client)),
            Self::Directory(path) => {
                let engine = Engine::open(path)?;
                let outcome = command(&Store::Directory(engine.clone()));
                match (outcome, engine.close()) {
                    (Ok(()) | Err(Failure::ReaderLeft), Err(error)) => Err(error.into()),
                    (outcome, _) => outcome,
                }
            }
        }
    }
}

/// Opening an engine would create the directory, or put files among someone else's.
pub(super) fn check_holds_data(path: &Path) -> Outcome {
    let entries = fs::read_dir(path)
        .map_err(|error| Failure::io(format_args!("open directory {path:?}"), error))?;
    let is_ours =
        |name: &str| name == "leaseq.mark" || name.starts_with("leaseq-") && name.ends_with(".log");
    if entries.flatten().any(|entry| is_ours(&entry.file_name().to_string_lossy())) {
        return Ok(());
    }
    Err(Failure::Failed(format!(
        "directory {path:?} holds no leaseq data; only serve, declare and apply start a new one"
    )))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
