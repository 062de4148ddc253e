//! `leaseq serve`.

mod credentials;
mod manifest;
mod signals;
mod systemd;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use clap::{Args, ValueEnum};
use leaseq::{Durability, Engine, EngineOptions, ErrorKind, QueueManifest, QueueStore};
use leaseq_io::{Owner, Server, ServerOptions, StoreUrl};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use self::credentials::Credentials;
use self::manifest::ManifestKeeper;
use self::signals::SignalWatch;
use super::failure::{Failure, Outcome};
use super::output::Output;
use super::store_args::StoreArgs;
use super::{escape, password, units};

const STANDBY_PAUSE: Duration = Duration::from_millis(50);

/// Serve a directory or a database to other processes, through any Redis client
///
/// Without users or a password, only its own user and root may connect.
/// The directory is created if need be. With --store any number of servers may share a database. Prints "listening on ADDRESS" once clients can connect.
/// SIGTERM or SIGINT closes it cleanly, and SIGHUP reads the manifest, the users and the certificate again.
#[derive(Debug, Args)]
pub(super) struct Serve {
    /// The TCP address; port 0 takes a free one. Beyond loopback it needs users or a password, and TLS
    /// [default: 127.0.0.1:7411, or none with --socket]
    #[arg(long, value_name = "HOST:PORT", value_parser = resolve)]
    listen: Option<SocketAddr>,
    /// Declare the queues of this manifest, at the start and on SIGHUP
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// If another process has the directory, wait for it and serve only then
    #[arg(long)]
    standby: bool,
    /// What a confirmed change survives [default: disk]
    #[arg(long, value_enum, value_name = "MODE")]
    durability: Option<DurabilityArg>,
    /// Refuse puts once the directory has this size, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_disk_bytes: Option<u64>,
    /// The size that the log's files grow to [default: 32MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    segment_bytes: Option<u64>,
    /// The largest payload, up to 64MiB [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_payload_bytes: Option<u64>,
    /// Turn away connections beyond this many [default: 10000]
    #[arg(long, value_name = "N")]
    max_connections: Option<usize>,
    /// The memory for all connections' requests, replies, transactions and followers. Past it a client
    /// waits, and is then refused [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_memory: Option<u64>,
    /// A file of users and their rights; `leaseq passwd` makes its lines
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// With --tls-cert, demand of each client a certificate that an authority of this PEM file has signed
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback without TLS, where a proxy or a private network does that job
    #[arg(long)]
    plaintext: bool,
    /// Serve the dashboard, /metrics, /healthz and /readyz on this address, under the same users and TLS
    #[arg(long, value_name = "HOST:PORT", value_parser = resolve)]
    http: Option<SocketAddr>,
    /// Serve /metrics, /healthz and /readyz on this address, without a password
    #[arg(long, value_name = "HOST:PORT", value_parser = resolve)]
    metrics: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum DurabilityArg {
    /// Power loss
    Disk,
    /// A crash of the server; power loss may take the last second
    Process,
}

enum Place {
    Directory(PathBuf, Durability),
    Store(StoreUrl),
}

impl Serve {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        if args.addr.is_some() {
            return Err(Failure::Usage("serve takes --listen, not --addr".into()));
        }
        let place = self.place(args)?;
        let mut keeper = ManifestKeeper::new(self.manifest.clone());
        let (reload_manifest, (hangup, hangups)) = (keeper.reloader(), mpsc::sync_channel(1));
        let on_hangup = move || {
            reload_manifest();
            hangup.try_send(()).ok();
        };
        let signals =
            SignalWatch::start(on_hangup).map_err(|error| Failure::io("catch signals", error))?;
        let credentials = self.credentials(args)?;
        let options = self.server_options(args, &credentials)?;
        let manifest = self.manifest.as_ref().map(QueueManifest::load).transpose()?;
        allow_many_files();

        let (owner, store): (_, Arc<dyn QueueStore>) = match place {
            Place::Directory(directory, durability) => {
                let owner = self.open(&directory, durability, &options)?;
                let engine = owner.engine().clone();
                (Some(owner), Arc::new(engine))
            }
            Place::Store(url) => (None, url.open()?),
        };
        manifest.map(|manifest| keeper.apply(&manifest, &*store)).transpose()?;
        let server = signals.start_server(&options, store.clone())?;
        systemd::ready();
        let has_tls = credentials.identity.is_some();
        let spawned =
            keeper.spawn(store).and_then(|()| credentials.spawn(server.reloader(), hangups));
        spawned.map_err(|error| Failure::io("start a thread", error))?;
        // Clients are served whether or not anyone reads this.
        let _ = announce(&server, args.socket.as_deref(), has_tls, output);
        Ok(server.wait().and(owner.map_or(Ok(()), Owner::close))?)
    }

    fn place(&self, args: &StoreArgs) -> Outcome<Place> {
        let durability = self.durability.map(|given| match given {
            DurabilityArg::Disk => Durability::Disk,
            DurabilityArg::Process => Durability::Process,
        });
        let url = match args.served_url()? {
            Some(url) => url,
            None => {
                return Ok(Place::Directory(
                    args.directory("serve")?,
                    durability.unwrap_or(Durability::Disk),
                ));
            }
        };
        if let Some((path, named)) = url.directory() {
            return Ok(Place::Directory(path.into(), durability.unwrap_or(named)));
        }
        let for_directories = [
            ("--standby", self.standby),
            ("--durability", durability.is_some()),
            ("--max-disk-bytes", self.max_disk_bytes.is_some()),
            ("--segment-bytes", self.segment_bytes.is_some()),
            ("--max-payload-bytes", self.max_payload_bytes.is_some()),
        ];
        match for_directories.iter().find(|flag| flag.1) {
            _ if url.scheme().starts_with("leaseq") => Err(Failure::Usage(
                "serve cannot serve another server; give it a directory or a database".into(),
            )),
            Some((flag, _)) => {
                Err(Failure::Usage(format!("{flag} is for a directory; leave it out with {url}")))
            }
            None => Ok(Place::Store(url)),
        }
    }

    fn credentials(&self, args: &StoreArgs) -> Outcome<Credentials> {
        if args.login.tls || args.login.tls_ca.is_some() {
            let text = "--tls and --tls-ca are for clients; serve takes --tls-cert, --tls-key and --tls-client-ca";
            return Err(Failure::Usage(text.into()));
        }
        Ok(Credentials {
            users: self.users.clone(),
            password_file: args.login.password_file.clone(),
            identity: args.login.identity()?,
            client_ca: self.tls_client_ca.clone(),
        })
    }

    fn server_options(
        &self,
        args: &StoreArgs,
        credentials: &Credentials,
    ) -> Outcome<ServerOptions> {
        let (users, tls) = (credentials.users()?, credentials.tls()?);
        let is_exposed = |addr: &SocketAddr| !addr.ip().to_canonical().is_loopback();
        let needs = match (&users, &tls) {
            (None, _) => Some(format!(
                "a password; give --users or --password-file, or set {}",
                password::VARIABLE
            )),
            (_, None) if !self.plaintext => Some(
                "TLS; give --tls-cert and --tls-key, or --plaintext on a private network".into(),
            ),
            _ => None,
        };
        if let Some((addr, needs)) =
            self.listen.into_iter().chain(self.http).find(is_exposed).zip(needs)
        {
            return Err(Failure::Usage(format!(
                "{addr} is not a loopback address, so it needs {needs}"
            )));
        }
        let mut options = Server::options().plaintext(self.plaintext);
        options = users.into_iter().fold(options, ServerOptions::users);
        options = tls.into_iter().fold(options, ServerOptions::tls);
        options = self.http.into_iter().fold(options, ServerOptions::http);
        options = self.listen.into_iter().fold(options, ServerOptions::listen);
        options = args.socket.iter().fold(options, ServerOptions::socket);
        options = self.metrics.into_iter().fold(options, ServerOptions::metrics);
        let max_memory = self.max_memory.map(|it| it.try_into().unwrap_or(usize::MAX));
        options = max_memory.into_iter().fold(options, ServerOptions::max_memory);
        Ok(self.max_connections.into_iter().fold(options, ServerOptions::max_connections))
    }

    fn open(
        &self,
        directory: &Path,
        durability: Durability,
        server: &ServerOptions,
    ) -> Outcome<Owner> {
        let mut options = Engine::options().durability(durability);
        options = self.max_disk_bytes.into_iter().fold(options, EngineOptions::max_disk_bytes);
        options = self.segment_bytes.into_iter().fold(options, EngineOptions::segment_bytes);
        let max_payload_bytes =
            self.max_payload_bytes.map(|it| it.try_into().unwrap_or(usize::MAX));
        options = max_payload_bytes.into_iter().fold(options, EngineOptions::max_payload_bytes);
        let mut has_waited = false;
        loop {
            match Owner::start(directory, &options, server) {
                Err(locked) if locked.kind() == ErrorKind::Locked && self.standby => {
                    if !std::mem::replace(&mut has_waited, true) {
                        tracing::info!("standing by until the directory is free");
                    }
                    thread::sleep(STANDBY_PAUSE);
                }
                Err(locked) if locked.kind() == ErrorKind::Locked => {
                    return Err(Failure::from(locked).noting("--standby waits for it"));
                }
                owner => return Ok(owner?),
            }
        }
    }
}

fn announce(server: &Server, socket: Option<&Path>, has_tls: bool, output: &mut Output) -> Outcome {
    let addr = server.addr().map(|addr| addr.to_string());
    let socket = socket.map(|path| path.display().to_string());
    let metrics = server.metrics_addr().map(|addr| addr.to_string());
    let (http, scheme) =
        (server.http_addr().map(|addr| addr.to_string()), if has_tls { "https" } else { "http" });
    if output.is_json() {
        output
            .json(&json!({ "addr": addr, "socket": socket, "metrics": metrics, "http": http }))?;
    } else {
        for address in addr.iter().chain(&socket) {
            output.line(format_args!("listening on {}", escape::message(address)))?;
        }
        if let Some(addr) = metrics {
            output.line(format_args!("metrics on {scheme}://{addr}/metrics"))?;
        }
        if let Some(addr) = http {
            output.line(format_args!("dashboard on {scheme}://{addr}/"))?;
        }
    }
    output.flush()
}

fn resolve(text: &str) -> Result<SocketAddr, String> {
    let advice = "write an address like 127.0.0.1:7411";
    let addrs = text.to_socket_addrs().map_err(|error| format!("{error}; {advice}"))?;
    addrs.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| advice.to_owned())
}

/// Each connection is an open file, and the usual soft limit is only 1,024.
fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%error, "the limit on open files stays as it is");
    }
}
