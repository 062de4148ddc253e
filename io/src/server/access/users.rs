//! The users file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use leaseq::internal::within;
use leaseq::{Error, ErrorKind, Result};

use super::rights::Rights;
use super::secret::{self, Secret};
use crate::text_file;

/// The name that Redis clients send when they are given none.
pub(crate) const DEFAULT_USER: &str = "default";

/// A server's users, with their hashed passwords and their rights.
///
/// Each line has a name, a hash, and rights on patterns of names. A `#` starts a comment.
///
/// ```
/// use leaseq_io::Users;
///
/// let line = Users::entry("shop", "open sesame", &["produce:orders,mail.*", "consume:results"])?;
/// assert!(line.starts_with("shop $argon2id$"));
/// let options = leaseq_io::Server::options().users(line.parse()?);
/// # Ok::<(), leaseq::Error>(())
/// ```
#[derive(Clone)]
pub struct Users(pub(super) BTreeMap<String, Entry>);

#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub(super) secret: Secret,
    pub(super) rights: Rights,
}

impl Users {
    /// Reads a users file.
    ///
    /// # Errors
    /// [`Io`](ErrorKind::Io), or [`Invalid`](ErrorKind::Invalid) with the number of the line at fault.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (what, path) = ("the users file", path.as_ref());
        let users = String::from_utf8_lossy(&text_file::read(what, path)?).parse();
        users.map_err(|error| within(format_args!("{what} {path:?}"), error))
    }

    /// The one user `default`, who has every right.
    pub fn with_password(password: impl Into<Vec<u8>>) -> Self {
        let entry = Entry { secret: Secret::Plain(password.into()), rights: Rights::all() };
        Self([(DEFAULT_USER.to_owned(), entry)].into())
    }

    /// Makes a line of the file, with no line end. Hashing takes tens of milliseconds.
    pub fn entry(
        name: &str,
        password: impl AsRef<[u8]>,
        rights: &[impl AsRef<str>],
    ) -> Result<String> {
        let rights: Vec<_> = rights.iter().map(AsRef::as_ref).collect();
        check_name(name)
            .and(parse_rights(&rights))
            .map_err(|it| Error::new(ErrorKind::Invalid, it))?;
        Ok(format!("{name} {} {}", secret::hash(password.as_ref())?, rights.join(" ")))
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.0.values().try_for_each(|entry| match &entry.secret {
            Secret::Plain(password) => secret::check_length(password),
            Secret::Hashed(_) => Ok(()),
        })
    }

    fn add_line(&mut self, line: &str) -> Result<(), &'static str> {
        let words: Vec<_> = line.split_whitespace().take_while(|it| !it.starts_with('#')).collect();
        let [name, rest @ ..] = &words[..] else { return Ok(()) };
        check_name(name)?;
        let secret = Secret::parse(rest.first().unwrap_or(&""))?;
        let entry = Entry { secret, rights: parse_rights(&rest[1..])? };
        match self.0.insert((*name).to_owned(), entry) {
            Some(_) => Err("an earlier line has the same user; remove one of them"),
            None => Ok(()),
        }
    }
}

impl FromStr for Users {
    type Err = Error;

    /// No error quotes the text.
    fn from_str(text: &str) -> Result<Self> {
        let (mut users, invalid) =
            (Self(BTreeMap::new()), |text| Error::new(ErrorKind::Invalid, text));
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            // Files that were joined have a byte-order mark in the middle.
            let line = line.trim_start_matches('\u{feff}');
            users.add_line(line).map_err(|fault| invalid(format!("line {number}: {fault}")))?;
        }
        if users.0.is_empty() {
            return Err(invalid("there is no user; `leaseq passwd` makes a line for one".into()));
        }
        Ok(users)
    }
}

fn check_name(name: &str) -> Result<(), &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte);
    match (1..=64).contains(&name.len()) && name.bytes().all(is_allowed) {
        true => Ok(()),
        false => Err("a user's name must be 1 to 64 characters of A-Z a-z 0-9 . _ - @"),
    }
}

fn parse_rights(words: &[&str]) -> Result<Rights, &'static str> {
    let mut rights = Rights::default();
    words.first().ok_or("a user needs a right, such as read:* or produce:orders")?;
    words.iter().try_for_each(|word| rights.grant(word)).map(|()| rights)
}

impl fmt::Debug for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
