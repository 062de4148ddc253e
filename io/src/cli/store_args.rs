//! What a command works on: a directory, a server or a store's URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use leaseq::QueueStore;
use leaseq_io::{AnyStore, Client, SharedEngine, SharedOptions, StoreUrl};

use super::failure::{Failure, Outcome};
use super::login_args::LoginArgs;
use super::url_argument::{self, UrlArgument};
use super::variable;

pub(super) const COMMON: &str = "Common options";
const DIR_VARIABLE: &str = "LEASEQ_DIR";
const ADDR_VARIABLE: &str = "LEASEQ_ADDR";
const STORE_VARIABLE: &str = "LEASEQ_STORE";

#[derive(Debug, Args)]
#[command(next_help_heading = COMMON)]
pub(super) struct StoreArgs {
    /// Work on a directory, beside the programs that share it [env: LEASEQ_DIR]
    #[arg(long, global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Work on a running server [env: LEASEQ_ADDR]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    pub(super) addr: Option<String>,
    /// The server's Unix socket, to connect to or for `serve` to listen on
    #[arg(long, global = true, value_name = "PATH")]
    pub(super) socket: Option<PathBuf>,
    /// Work on any store, such as sqlite:queues.db or postgres://HOST/NAME [env: LEASEQ_STORE]
    #[arg(long, global = true, value_name = "URL")]
    store: Option<UrlArgument>,
    #[command(flatten)]
    pub(super) login: LoginArgs,
}

/// What the options, or else the environment, have named.
pub(super) enum Selection {
    Directory(PathBuf),
    Addr(String),
    Socket(PathBuf),
    Url(StoreUrl),
}

impl StoreArgs {
    /// Runs `command` on a directory that exists or on a server, and closes it.
    pub(super) fn with(&self, command: impl FnOnce(&AnyStore) -> Outcome) -> Outcome {
        match self.selection()? {
            Selection::Directory(path) => {
                check_holds_data(&path).and_then(|()| run_on(sharing().open(&path)?, command))
            }
            server => command(&self.connect(server)?.into()),
        }
    }

    /// As [`with`](Self::with), but a directory is created if need be.
    pub(super) fn with_new(&self, command: impl FnOnce(&AnyStore) -> Outcome) -> Outcome {
        match self.selection()? {
            Selection::Directory(path) => run_on(sharing().open(&path)?, command),
            _ => self.with(command),
        }
    }

    /// As [`with`](Self::with), for a command that needs only a [`QueueStore`], and so takes a URL too.
    pub(super) fn with_any(&self, command: impl FnOnce(&AnyStore) -> Outcome) -> Outcome {
        match self.selection()? {
            Selection::Url(url) => check_exists(&url).and_then(|()| self.run_at(&url, command)),
            _ => self.with(command),
        }
    }

    /// As [`with_any`](Self::with_any), but a directory or a file is created if need be.
    pub(super) fn creating(&self, command: impl FnOnce(&dyn QueueStore) -> Outcome) -> Outcome {
        match self.selection()? {
            Selection::Url(url) => self.run_at(&url, |store| command(store)),
            _ => self.with_new(|store| command(store)),
        }
    }

    pub(super) fn connect(&self, server: Selection) -> Outcome<Client> {
        let has_port =
            |addr: &str| addr.rsplit_once(':').is_some_and(|it| it.1.parse::<u16>().is_ok());
        match server {
            Selection::Addr(addr) if has_port(&addr) => {
                Ok(self.login.client_options()?.connect(&addr)?)
            }
            Selection::Addr(_) => Err(Failure::Usage(
                "write the address like 127.0.0.1:7411, or give a Unix socket with --socket".into(),
            )),
            Selection::Socket(path) => Ok(self.login.client_options()?.connect_socket(path)?),
            _ => Err(Failure::Usage(format!(
                "this command needs a directory, by --dir or by its server's --addr or --socket, \
                 so it takes no URL from --store or {STORE_VARIABLE}"
            ))),
        }
    }

    /// The directory, for a command that cannot work through a server.
    pub(super) fn directory(&self, command: &str) -> Outcome<PathBuf> {
        if self.store.is_some() {
            return Err(Failure::Usage(format!("{command} needs --dir DIR, and takes no --store")));
        }
        let path = self.dir.clone().map_or_else(directory_variable, |path| Ok(Some(path)))?;
        path.ok_or_else(|| Failure::Usage(format!("{command} needs --dir DIR")))
    }

    /// The store that `serve` is to serve, unless that is a directory by `--dir` or its variable. Beside the latter, a server's URL
    /// is meant for other commands.
    pub(super) fn served_url(&self) -> Outcome<Option<StoreUrl>> {
        let has_directory = self.dir.is_some() || variable::get(DIR_VARIABLE).is_some();
        match (&self.store, variable::get(STORE_VARIABLE)) {
            (Some(_), _) if self.dir.is_some() => {
                Err(Failure::Usage("give only one of --dir and --store".into()))
            }
            (Some(given), _) => given.url().cloned().map(Some),
            (None, Some(text)) if !has_directory => {
                UrlArgument::from(text).url().cloned().map(Some)
            }
            (None, Some(text))
                if self.dir.is_none() && !text.as_encoded_bytes().starts_with(b"leaseq") =>
            {
                Err(Failure::Usage(format!(
                    "both {DIR_VARIABLE} and {STORE_VARIABLE} are set; choose with --dir or --store"
                )))
            }
            (None, None) if !has_directory => {
                Err(Failure::Usage("serve needs --dir DIR or --store URL".into()))
            }
            (None, _) => Ok(None),
        }
    }

    /// An option wins over the environment. There is no default store, so that a purge cannot reach one
    /// by accident.
    pub(super) fn selection(&self) -> Outcome<Selection> {
        let url = |argument: &UrlArgument| argument.url().cloned().map(Selection::Url);
        let usage = |text: &str| Err(Failure::Usage(text.into()));
        match (&self.dir, &self.addr, &self.socket, &self.store) {
            (Some(dir), None, None, None) => return Ok(Selection::Directory(dir.clone())),
            (None, Some(addr), None, None) => return Ok(Selection::Addr(addr.clone())),
            (None, None, Some(socket), None) => return Ok(Selection::Socket(socket.clone())),
            (None, None, None, Some(store)) => return url(store),
            (None, None, None, None) => {}
            _ => return usage("give only one of --dir, --addr, --socket and --store"),
        }
        match (directory_variable()?, variable::get(ADDR_VARIABLE), variable::get(STORE_VARIABLE)) {
            (Some(dir), None, None) => Ok(Selection::Directory(dir)),
            (None, Some(addr), None) => Ok(Selection::Addr(addr.to_string_lossy().into())),
            (None, None, Some(store)) => url(&store.into()),
            (None, None, None) => {
                usage("say where the queues are: --dir DIR, --addr HOST:PORT or --store URL")
            }
            _ => usage(
                "more than one of LEASEQ_DIR, LEASEQ_ADDR and LEASEQ_STORE is set; \
                 choose with --dir, --addr or --store",
            ),
        }
    }

    fn run_at(&self, url: &StoreUrl, command: impl FnOnce(&AnyStore) -> Outcome) -> Outcome {
        let is_server = url.scheme().starts_with("leaseq");
        let client = if is_server { self.login.client_options()? } else { Client::options() };
        run_on(url.open_any(client)?, command)
    }
}

/// A command says sooner than a program that an engine which does not share has the directory.
pub(super) fn sharing() -> SharedOptions {
    SharedEngine::options().lock_timeout(Duration::from_secs(1))
}

pub(super) fn run_on(
    store: impl Into<AnyStore>,
    command: impl FnOnce(&AnyStore) -> Outcome,
) -> Outcome {
    let store = store.into();
    match (command(&store), store.close()) {
        (Ok(()) | Err(Failure::ReaderLeft), Err(error)) => Err(error.into()),
        (outcome, _) => outcome,
    }
}

/// Refuses a path that holds no store, since the open would start one there.
pub(super) fn check_exists(url: &StoreUrl) -> Outcome {
    let failure = match url.path().map(|path| (path, fs::metadata(path))) {
        Some((path, _)) if url.scheme() == "dir" => return check_holds_data(path),
        Some((_, Err(error))) => Failure::io(format_args!("open {url}"), error),
        Some(_) if url.is_unstarted() => Failure::Failed(format!("{url} holds no leaseq data")),
        _ => return Ok(()),
    };
    Err(failure.noting("only serve, declare and apply start a new store"))
}

/// Refuses a directory that has no log. Opening an engine there would create one, perhaps among another
/// program's files.
pub(super) fn check_holds_data(path: &Path) -> Outcome {
    let entries = fs::read_dir(path)
        .map_err(|error| Failure::io(format_args!("open directory {path:?}"), error))?;
    if entries
        .flatten()
        .any(|entry| leaseq::internal::is_log_file(&entry.file_name().to_string_lossy()))
    {
        return Ok(());
    }
    Err(Failure::Failed(format!(
        "directory {path:?} holds no leaseq data; only serve, declare and apply start a new one"
    )))
}

fn directory_variable() -> Outcome<Option<PathBuf>> {
    let path = variable::get(DIR_VARIABLE);
    path.as_deref().map_or(Ok(()), url_argument::check_is_no_url)?;
    Ok(path.map(PathBuf::from))
}
