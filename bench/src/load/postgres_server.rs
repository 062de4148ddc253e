//! A PostgreSQL of our own on loopback, at its default settings, which sync every commit.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use leaseq_io::postgres::postgres::{Client, NoTls};
use rustix::process::{Signal, geteuid};

use super::stores::Host;
use super::threads::WAIT_LIMIT;
use crate::harness::interrupt;
use crate::peers::daemon::{Daemon, say_missing};

/// The user and group `nobody`. PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// `None` if it is not installed. Each store gets a schema.
pub(super) fn start(dir: &Path) -> Result<Option<Host>> {
    let Some(programs) = postgres_programs() else {
        say_missing("postgresql");
        return Ok(None);
    };
    let home = std::path::absolute(dir.join("postgres"))?;
    let password = format!("{:x}", fastrand::u128(..));
    fs::create_dir(&home)?;
    let is_root = geteuid().is_root();
    if is_root {
        chown(&home, Some(NOBODY), Some(NOBODY))?;
    }
    let command = |name| {
        let mut command = Command::new(programs.join(name));
        command.current_dir(&home).args(["-D", "data"]);
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };

    let mut init = command("initdb");
    init.args(["-U", "leaseq", "--auth", "scram-sha-256", "--pwfile", "password"]);
    init.args(["--encoding", "UTF8", "--no-locale"]).stdout(Stdio::null());
    fs::write(home.join("password"), &password)?;
    let advice = "initdb failed; under root it runs as nobody, who must be able to reach --dir";
    ensure!(init.status().context(advice)?.success(), advice);
    fs::remove_file(home.join("password"))?;

    let mut server = command("postgres");
    server.args([
        "-h",
        "127.0.0.1",
        "-k",
        "",
        "--fsync=on",
        "--max_connections=200",
        "--log_min_messages=fatal",
        "-p",
    ]);
    let Some(daemon) = Daemon::start(&mut server)? else { return Ok(None) };
    // So that it ends its own processes, and frees its shared memory.
    let daemon = daemon.ended_by(Signal::QUIT);
    let url = format!("postgres://leaseq:{password}@{}/postgres?sslmode=disable", daemon.addr);
    retry(|| Ok(Client::connect(&url, NoTls)?)).context("PostgreSQL does not start")?;
    Ok(Some(Host::new(vec![daemon], move |name| {
        Client::connect(&url, NoTls)?.batch_execute(&format!("CREATE SCHEMA {name}"))?;
        Ok(format!("{url}&options=-c%20search_path%3D{name}"))
    })))
}

/// Debian keeps them off the `PATH`, in a folder for each version.
fn postgres_programs() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut versions: Vec<_> = versions.collect();
    versions.sort_by_key(|it| it.file_name().to_str().and_then(|it| it.parse::<u32>().ok()));
    let debian = versions.iter().rev().map(|version| version.path().join("bin"));
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(debian)
        .find(|folder| ["initdb", "postgres"].iter().all(|name| folder.join(name).is_file()))
}

pub(super) fn retry<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + WAIT_LIMIT;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(100)),
            outcome => return outcome,
        }
        interrupt::check()?;
    }
}
