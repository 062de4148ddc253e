//! The URL of a store, and its grammar.
//!
//! Parsing touches no file and no network. A password never reaches `Display`, `Debug` or an error:
//! `shown` leaves out the login and the options, and every parse error is a static string.

mod parse;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use leaseq::{Durability, Error, ErrorKind, Result};

/// Where queues are kept: a directory, a leaseq server or a database.
///
/// It prints without its user, password and options, and its errors never repeat the text that was
/// parsed, so both are safe to log.
///
/// ```
/// use leaseq_io::StoreUrl;
///
/// let url: StoreUrl = "postgres://app:hunter2@db.internal/shop?sslmode=require".parse()?;
/// assert_eq!(url.to_string(), "postgres://db.internal/shop");
/// # Ok::<(), leaseq::Error>(())
/// ```
#[derive(Clone)]
pub struct StoreUrl {
    scheme: &'static str,
    /// What follows the scheme's colon, less all that could be secret.
    shown: String,
    pub(crate) location: Location,
}

/// It has no `Debug`, since it holds passwords.
#[derive(Clone)]
pub(crate) enum Location {
    Directory {
        path: PathBuf,
        durability: Durability,
    },
    Server {
        addr: String,
        login: Option<Login>,
        has_tls: bool,
    },
    Socket {
        path: PathBuf,
        login: Option<Login>,
    },
    Memory,
    File(PathBuf),
    Sqlite(PathBuf),
    /// The whole URL, for the driver.
    #[allow(dead_code, reason = "only a build with the driver reads it")]
    Postgres(String),
    #[allow(dead_code, reason = "only a build with the driver reads it")]
    Mongodb(String),
}

#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) user: Option<String>,
    pub(crate) password: Vec<u8>,
}

impl StoreUrl {
    /// The scheme, in lower case and without its colon.
    pub fn scheme(&self) -> &str {
        self.scheme
    }

    /// The file or directory that holds the store, if it is on this machine. Opening creates it.
    pub fn path(&self) -> Option<&Path> {
        match &self.location {
            Location::Directory { path, .. } | Location::File(path) | Location::Sqlite(path) => {
                Some(path)
            }
            _ => None,
        }
    }
}

impl FromStr for StoreUrl {
    type Err = Error;

    /// Touches no file and no network. Fails as [`Invalid`](ErrorKind::Invalid).
    fn from_str(text: &str) -> Result<Self> {
        parse::url(text).map_err(|fault| {
            Error::new(ErrorKind::Invalid, format!("the store's URL is not valid: {fault}"))
        })
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.scheme, self.shown)
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreUrl").field(&self.to_string()).finish()
    }
}
