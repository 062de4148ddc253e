//! What a `postgres://` URL says. No error repeats a part of it that could belong to a password.

use std::error::Error as _;
use std::fmt::{self, Display};

use leaseq::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::tls::TlsOptions;
use crate::url::StoreUrl;

const DEFAULT_PORT: u16 = 5432;

/// It displays as the database and its hosts, and nothing else.
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: TlsOptions,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        if !["postgres://", "postgresql://"].iter().any(|it| url.starts_with(it)) {
            return Err(bad("it must read postgres://USER@HOST:PORT/DATABASE"));
        }
        // After a slip, the driver would take a piece of the password for a host, a user or a database.
        url.parse::<StoreUrl>()?;
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut tls, mut others) = (TlsOptions::default(), Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            match tls.slot(name) {
                Some(slot) => *slot = Some(percent_decode_str(value).decode_utf8_lossy().into()),
                None => others.push(option),
            }
        }
        let config: Config = format!("{base}?{}", others.join("&")).parse().map_err(
            |error: tokio_postgres::Error| match error.source() {
                // After a password with an & in it, the name of an "option" is a secret.
                Some(cause)
                    if !percent_decode_str(query).decode_utf8_lossy().contains("password=") =>
                {
                    bad(cause)
                }
                _ => bad("an option is unknown or has a bad value"),
            },
        )?;
        if config.get_hosts().is_empty() {
            return Err(bad("it names no host"));
        }
        Ok(Self { config, tls })
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { config, .. } = self;
        f.write_str("PostgreSQL")?;
        if let Some(database) = config.get_dbname() {
            write!(f, " database {database:?}")?;
        }
        for (index, host) in config.get_hosts().iter().enumerate() {
            let ports = config.get_ports();
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            f.write_str(if index == 0 { " at " } else { "," })?;
            match host {
                Host::Tcp(name) => write!(f, "{}:{port}", name.escape_debug())?,
                Host::Unix(directory) => write!(f, "{directory:?}:{port}")?,
            }
        }
        Ok(())
    }
}

pub(super) fn bad(why: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("cannot use the PostgreSQL URL: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_hosts_a_database_and_tls_files() {
        let url = "postgresql://me:p%40ss@a,b:7/shop?sslmode=require&application_name=x&sslrootcert=/c%20a";
        let mut address = Address::parse(url).unwrap();
        assert_eq!(address.to_string(), r#"PostgreSQL database "shop" at a:5432,b:7"#);
        assert_eq!(address.config.get_password(), Some(&b"p@ss"[..]));
        assert_eq!(address.config.get_application_name(), Some("x"));
        assert_eq!(address.tls.slot("sslrootcert").unwrap().as_deref(), Some("/c a"));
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
            ] {
                let shown =
                    Address::parse(&url).map_or_else(|it| it.to_string(), |it| it.to_string());
                assert!(!shown.contains("secret"), "{url} is shown as {shown}");
            }
        }
    }
}
