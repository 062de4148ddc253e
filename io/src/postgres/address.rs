//! What a connection string says. No error repeats a part of it that could belong to a password.

use std::fmt::{self, Display};
use std::fs::File;
use std::net::{IpAddr, ToSocketAddrs};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use leaseq::Result;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts};

use super::failure::bad_url;
use super::settings::Settings;
use crate::libpq;
use crate::text_file::decoded;
use crate::url::StoreUrl;

const DEFAULT_PORT: u16 = 5432;
/// Where Debian's and Red Hat's builds have their socket, and then PostgreSQL's own.
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];
/// libpq waits for ever, and so would never try the next host.
const CONNECT_SECONDS: i32 = 5;
/// Sooner than the system's, since a link that listens carries nothing else that could show it to be dead.
const KEEPALIVE_SECONDS: i32 = 10;

/// It displays as the database and its hosts, and nothing else.
pub(super) struct Address {
    /// It has no hosts. The driver would use one kind of TLS for them all, on a Unix socket too.
    pub(super) config: Config,
    pub(super) servers: Vec<Server>,
    pub(super) settings: Settings,
}

#[derive(Clone)]
pub(super) struct Server {
    /// The text of `hostaddr`, if there is only that.
    host: Host,
    hostaddr: Option<IpAddr>,
    port: u16,
    pub(super) has_name: bool,
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let given =
            match ["postgres://", "postgresql://"].iter().find_map(|it| text.strip_prefix(it)) {
                // After a slip, a piece of the password could be taken for a host, a user or a database.
                Some(rest) => text.parse::<StoreUrl>().map(|_| libpq::url(rest))?,
                None => libpq::keywords(text).map_err(bad_url)?,
            };
        let settings = Settings::new(given)?;
        Ok(Self { config: config(&settings)?, servers: Server::all_of(&settings)?, settings })
    }

    /// For this server alone. The password file is read each time, since passwords are changed.
    pub(super) fn config_for(&self, server: &Server) -> Config {
        let mut config = self.config.clone();
        match (&server.host, server.hostaddr) {
            (Host::Tcp(name), _) => config.host(name),
            // The driver starts no handshake without a name.
            (Host::Unix(_), Some(addr)) => config.host(addr.to_string()),
            (Host::Unix(directory), None) => config.host_path(directory),
        };
        server.hostaddr.into_iter().fold(config.port(server.port), Config::hostaddr);
        if config.get_password().is_none() {
            self.filed_password(server).into_iter().fold(&mut config, Config::password);
        }
        config
    }

    /// As libpq does, this passes over a file that it cannot read, or that others can.
    fn filed_password(&self, server: &Server) -> Option<String> {
        let path = self
            .settings
            .get("passfile")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".pgpass")))?;
        let file = File::open(path).ok()?;
        if file.metadata().ok()?.permissions().mode() & 0o077 != 0 {
            tracing::warn!(
                "the password file is not used, since others can read it; give it the mode 0600"
            );
            return None;
        }
        let host = match &server.host {
            Host::Tcp(name) => name,
            Host::Unix(directory) if directory == default_directory() => "localhost",
            Host::Unix(directory) => directory.to_str()?,
        };
        let user = self.config.get_user()?;
        let wanted =
            [host, &server.port.to_string(), self.config.get_dbname().unwrap_or(user), user];
        libpq::password(&io::read_to_string(decoded(file)).ok()?, wanted)
    }
}

fn config(settings: &Settings) -> Result<Config> {
    let needs_more =
        ["requirepeer", "require_auth"].into_iter().find(|name| settings.get(name).is_some());
    let needs_gss = settings
        .choice("gssencmode", &[("disable", false), ("prefer", false), ("require", true)])?;
    if let Some(name) = needs_more.or((needs_gss == Some(true)).then_some("gssencmode")) {
        return Err(bad_url(format!("leaseq cannot do what {} demands", settings.source(name))));
    }
    // Whichever it is, the store takes only a server that may write.
    settings.choice(
        "target_session_attrs",
        &["any", "read-write", "primary", "prefer-standby"].map(|word| (word, ())),
    )?;

    let mut config = Config::new();
    settings
        .text("user")?
        .or_else(|| whoami::username().ok())
        .iter()
        .fold(&mut config, Config::user);
    settings.get("password").map(OsStringExt::into_vec).iter().fold(&mut config, Config::password);
    settings.text("dbname")?.iter().fold(&mut config, Config::dbname);
    settings.text("options")?.iter().fold(&mut config, Config::options);
    let name = settings.text("application_name")?.or(settings.text("fallback_application_name")?);
    config.application_name(name.as_deref().unwrap_or("leaseq"));
    let orders = [("disable", LoadBalanceHosts::Disable), ("random", LoadBalanceHosts::Random)];
    settings
        .choice("load_balance_hosts", &orders)?
        .into_iter()
        .fold(&mut config, Config::load_balance_hosts);

    // Zero or less stands for no limit, or for the system's.
    let positive = |name, usual| {
        Ok(u32::try_from(settings.number(name)?.unwrap_or(usual)).ok().filter(|&it| it > 0))
    };
    let seconds = |name, usual| {
        positive(name, usual).map(|it: Option<u32>| it.map(|it| Duration::from_secs(it.into())))
    };
    let unless_limited: Result<_> = seconds("connect_timeout", CONNECT_SECONDS);
    config.connect_timeout(unless_limited?.unwrap_or(Duration::from_secs(24 * 3600)));
    config.keepalives(settings.number("keepalives")? != Some(0));
    seconds("keepalives_idle", KEEPALIVE_SECONDS)?
        .into_iter()
        .fold(&mut config, Config::keepalives_idle);
    seconds("keepalives_interval", KEEPALIVE_SECONDS / 2)?
        .into_iter()
        .fold(&mut config, Config::keepalives_interval);
    positive("keepalives_count", 0)?.into_iter().fold(&mut config, Config::keepalives_retries);
    let unanswered = positive("tcp_user_timeout", 0)?.map(|ms| Duration::from_millis(ms.into()));
    unanswered.into_iter().fold(&mut config, Config::tcp_user_timeout);
    Ok(config)
}

fn default_directory() -> &'static Path {
    let [usual, otherwise] = SOCKET_DIRECTORIES.map(Path::new);
    if usual.is_dir() { usual } else { otherwise }
}

impl Server {
    fn all_of(settings: &Settings) -> Result<Vec<Self>> {
        let [hosts, addrs, ports] = ["host", "hostaddr", "port"].map(|name| {
            settings.text(name).map(|text| {
                Vec::from_iter(text.iter().flat_map(|it| it.split(',')).map(str::to_owned))
            })
        });
        let (hosts, addrs, ports) = (hosts?, addrs?, ports?);
        let count = hosts.len().max(addrs.len()).max(1);
        let fits = |length| length == 0 || length == count;
        if !(fits(hosts.len()) && fits(addrs.len()) && (ports.len() == 1 || fits(ports.len()))) {
            return Err(bad_url("its hosts, hostaddrs and ports differ in number"));
        }
        let server = |index: usize| {
            let [name, addr, port] =
                [hosts.get(index), addrs.get(index), ports.get(index).or(ports.first())]
                    .map(|text| text.filter(|text| !text.is_empty()));
            let hostaddr = addr
                .map(|it| it.parse::<IpAddr>().map_err(|_| bad_url("a hostaddr is no IP address")))
                .transpose()?;
            let port = port.map(|it| {
                it.trim().parse().map_err(|_| bad_url("a port is no number up to 65535"))
            });
            let host = match (name, hostaddr) {
                (Some(name), _) if name.starts_with('/') => Host::Unix(name.into()),
                (Some(name), _) => Host::Tcp(name.clone()),
                (None, Some(addr)) => Host::Tcp(addr.to_string()),
                (None, None) => Host::Unix(default_directory().into()),
            };
            let has_name = name.is_some() && matches!(host, Host::Tcp(_));
            Ok(Self { host, hostaddr, port: port.transpose()?.unwrap_or(DEFAULT_PORT), has_name })
        };
        (0..count).map(server).collect()
    }

    pub(super) fn is_tcp(&self) -> bool {
        self.has_name || self.hostaddr.is_some()
    }

    /// This server at each address of its name, so that each gets a timeout of its own.
    pub(super) fn resolve(&self) -> io::Result<Vec<Self>> {
        let (Host::Tcp(name), None) = (&self.host, self.hostaddr) else {
            return Ok(vec![self.clone()]);
        };
        let addrs = (name.as_str(), self.port).to_socket_addrs()?;
        Ok(addrs.map(|addr| Self { hostaddr: Some(addr.ip()), ..self.clone() }).collect())
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PostgreSQL")?;
        if let Some(database) = self.config.get_dbname() {
            write!(f, " database {database:?}")?;
        }
        for (index, Server { host, port, .. }) in self.servers.iter().enumerate() {
            f.write_str(if index == 0 { " at " } else { "," })?;
            match host {
                Host::Tcp(name) => write!(f, "{}:{port}", name.escape_debug())?,
                Host::Unix(directory) => write!(f, "{directory:?}:{port}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_hosts_a_database_and_tls_files() {
        let url = "postgresql://me:p%40ss@a,b:7/shop?sslmode=require&application_name=x&sslrootcert=/c%20a";
        let address = Address::parse(url).unwrap();
        assert_eq!(address.to_string(), r#"PostgreSQL database "shop" at a:5432,b:7"#);
        assert_eq!(address.config.get_password(), Some(&b"p@ss"[..]));
        assert_eq!(address.config.get_application_name(), Some("x"));
        assert_eq!(address.settings.get("sslrootcert").unwrap(), "/c a");
    }

    #[test]
    fn no_part_of_a_password_is_shown_whatever_it_holds() {
        let marks = ["", "@", "/", "?", ":", "&", "=", "#", "%", ",", "[", " ", "é"];
        for (first, second) in marks.iter().flat_map(|first| marks.map(|second| (first, second))) {
            let password = format!("secret{first}secret{second}secret");
            for url in [
                format!("postgres://me:{password}@host/shop"),
                format!("postgres://me:{password}@host:port/shop?sslmode=require"),
                format!("postgres://me@host/shop?password={password}"),
                format!("postgres://host?password={password}&unknown=1"),
                format!("host=host password={password}"),
                format!("host=host password='{password}"),
            ] {
                let shown =
                    Address::parse(&url).map_or_else(|it| it.to_string(), |it| it.to_string());
                assert!(!shown.contains("secret"), "{url} is shown as {shown}");
            }
        }
    }
}
