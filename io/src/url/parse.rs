//! The grammar of a store's URL.
//!
//! It is stricter than RFC 3986, for one reason: a slip such as a bare `/` in a password, or a `&`
//! in place of the `?`, would move a password into a host, a path or another option, where errors
//! show it. So `@` and `=` are taken only where they are delimiters.

use std::ffi::OsString;
use std::net::Ipv6Addr;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use leaseq::Durability;
use percent_encoding::percent_decode_str;

use super::{Location, Login, StoreUrl};
use crate::server::DEFAULT_ADDR;

/// A fault is static, so it cannot repeat the input.
type Parsed<T> = Result<T, &'static str>;

const SCHEMES: [&str; 11] = [
    "dir",
    "leaseq",
    "leaseq+tls",
    "leaseq+unix",
    "memory",
    "file",
    "sqlite",
    "postgres",
    "postgresql",
    "mongodb",
    "mongodb+srv",
];
const NO_SCHEME: &str = "it must start with dir:, leaseq://, leaseq+tls://, leaseq+unix://, memory:, file:, \
                         sqlite:, postgres://, postgresql://, mongodb:// or mongodb+srv://";
const STRAY_AT: &str = "an @ may only end the user and password; elsewhere write it as %40, and \
                        in a password write / as %2F and ? as %3F";
const BAD_HOST: &str = "a host must read NAME, NAME:PORT or [IPV6]:PORT, with a port up to 65535";

/// The pieces after the scheme, still encoded.
struct Parts<'a> {
    /// Whether `//` came first.
    has_authority: bool,
    login: Option<&'a str>,
    hosts: &'a str,
    path: &'a str,
    options: Vec<(&'a str, &'a str)>,
}

pub(super) fn url(text: &str) -> Parsed<StoreUrl> {
    // A URL often comes from a file or a secret, with the mark and the line end that an editor adds.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    let (scheme, rest) = text.split_once(':').ok_or(NO_SCHEME)?;
    let scheme = SCHEMES.into_iter().find(|it| it.eq_ignore_ascii_case(scheme)).ok_or(NO_SCHEME)?;
    check_characters(rest)?;
    let parts = Parts::split(rest)?;
    let location = match scheme {
        "dir" => Location::Directory { path: parts.local_path()?, durability: parts.durability()? },
        "leaseq" | "leaseq+tls" => Location::Server {
            addr: parts.addr()?,
            login: parts.login()?,
            has_tls: scheme != "leaseq",
        },
        "leaseq+unix" => Location::Socket { path: parts.path()?, login: parts.login()? },
        "memory" if rest.is_empty() => Location::Memory,
        "memory" => return Err("nothing may follow memory:"),
        "file" | "sqlite" if !parts.options.is_empty() => {
            return Err("this scheme takes no options; in a path write ? as %3F");
        }
        "file" => Location::File(parts.local_path()?),
        "sqlite" => Location::Sqlite(parts.local_path()?),
        database => {
            parts.check_database()?;
            let url = format!("{scheme}:{rest}");
            match database {
                "postgres" | "postgresql" => Location::Postgres(url),
                _ => Location::Mongodb(url),
            }
        }
    };
    let slashes = if parts.has_authority { "//" } else { "" };
    Ok(StoreUrl { scheme, shown: [slashes, parts.hosts, parts.path].concat(), location })
}

fn check_characters(text: &str) -> Parsed<()> {
    let starts_with_hex = |text: &str| text.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2;
    if text.contains(char::is_control) || text.contains("%00") {
        Err("it holds a line end or another control character")
    } else if text.split('?').any(|part| part.ends_with(char::is_whitespace)) {
        Err("it or its path ends with a space; remove that, or write it as %20")
    } else if text.contains('#') {
        Err("write # as %23")
    } else if !text.split('%').skip(1).all(starts_with_hex) {
        Err("a % must be followed by two hex digits; write % itself as %25")
    } else {
        Ok(())
    }
}

impl<'a> Parts<'a> {
    fn split(text: &'a str) -> Parsed<Self> {
        let (front, query) = text.split_once('?').unwrap_or((text, ""));
        let after_slashes = front.strip_prefix("//");
        let (authority, path) = after_slashes
            .map_or(("", front), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
        let (login, hosts) =
            authority.split_once('@').map_or((None, authority), |it| (Some(it.0), it.1));
        if [hosts, path, query].iter().any(|part| part.contains('@')) {
            return Err(STRAY_AT);
        }
        if path.contains('=') {
            return Err("options must follow a ?; in a path write = as %3D");
        }
        let option = |text: &'a str| {
            text.split_once('=').filter(|(name, value)| is_word(name) && !value.contains('=')).ok_or(
                "options must read NAME=VALUE&NAME=VALUE; in a value write & as %26 and = as %3D",
            )
        };
        let options = query.split_terminator('&').map(option).collect::<Parsed<_>>()?;
        Ok(Self { has_authority: after_slashes.is_some(), login, hosts, path, options })
    }

    fn path(&self) -> Parsed<PathBuf> {
        if !self.hosts.is_empty() || self.path.is_empty() {
            return Err("a path must follow the scheme, as SCHEME:relative or SCHEME:///absolute");
        }
        Ok(OsString::from_vec(decode(self.path)).into())
    }

    fn local_path(&self) -> Parsed<PathBuf> {
        if self.login.is_some() {
            Err("this scheme takes no user or password")
        } else {
            self.path()
        }
    }

    fn durability(&self) -> Parsed<Durability> {
        match self.options[..] {
            [] | [("durability", "disk")] => Ok(Durability::Disk),
            [("durability", "process")] => Ok(Durability::Process),
            _ => Err("a directory's only option is durability=disk or durability=process"),
        }
    }

    fn addr(&self) -> Parsed<String> {
        if self.hosts.is_empty() || !matches!(self.path, "" | "/") {
            return Err("a server is written leaseq://HOST:PORT, or leaseq+unix:///PATH");
        }
        let (name, port) = host(self.hosts)?;
        Ok(format!("{name}:{}", port.unwrap_or(DEFAULT_ADDR.port())))
    }

    /// The user and the password of a leaseq server.
    fn login(&self) -> Parsed<Option<Login>> {
        let (user, password) = match (self.login, &self.options[..]) {
            (None, []) => return Ok(None),
            (None, [("password", password)]) => ("", *password),
            (Some(login), []) => {
                login.split_once(':').ok_or("write a login as USER:PASSWORD@ or :PASSWORD@")?
            }
            _ => return Err("a server's only option is its password, given once"),
        };
        if password.is_empty() {
            return Err("its password is empty");
        }
        let user = (!user.is_empty()).then(|| percent_decode_str(user).decode_utf8_lossy().into());
        Ok(Some(Login { user, password: decode(password) }))
    }

    /// Checks the hosts and the database's name, which errors show. The driver checks the options.
    fn check_database(&self) -> Parsed<()> {
        if !self.has_authority {
            return Err("a database is written SCHEME://USER:PASSWORD@HOST:PORT/NAME");
        }
        // If `USER:PASSWORD` was percent-encoded as a whole, the driver would take it all for the user,
        // and its errors would show the password.
        let holds = |text, bytes: &[u8]| decode(text).iter().any(|byte| bytes.contains(byte));
        if self.login.is_some_and(|login| !login.contains(':') && holds(login, b":")) {
            return Err("the : between user and password must not be encoded");
        }
        if holds(self.path, b"@=") {
            return Err("a database's name may not hold @ or =");
        }
        let is_socket = |text| decode(text).starts_with(b"/") && !holds(text, b"@=:");
        for each in self.hosts.split_terminator(',') {
            let directory = each.rsplit_once(':').filter(|it| port(it.1).is_ok());
            if !is_socket(directory.map_or(each, |it| it.0)) {
                host(each)?;
            }
        }
        Ok(())
    }
}

fn host(text: &str) -> Parsed<(&str, Option<u16>)> {
    let (name, port) = match text.rsplit_once(':') {
        Some((name, digits)) if !text.ends_with(']') => (name, Some(port(digits)?)),
        _ => (text, None),
    };
    let bracketed = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    let is_valid = bracketed.map_or(is_word(name), |address| address.parse::<Ipv6Addr>().is_ok());
    if is_valid { Ok((name, port)) } else { Err(BAD_HOST) }
}

fn port(digits: &str) -> Parsed<u16> {
    digits.parse().ok().filter(|_| !digits.starts_with('+')).ok_or(BAD_HOST)
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
}

fn decode(text: &str) -> Vec<u8> {
    percent_decode_str(text).collect()
}
