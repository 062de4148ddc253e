//! What a password is checked against.

use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Algorithm, Argon2, Params, Version};
use leaseq::{Error, ErrorKind, Result};
use ring::digest::{Context, SHA256};

/// With `HELLO` and a name, this fits the frames that are allowed before authentication.
const PASSWORD_BYTES: usize = 1024;
/// A hash that costs more would let any stranger take the server's memory, or keep all logins waiting.
const MOST_KIB: u32 = 256 << 10;
const MOST_PASSES: u32 = 16;

/// It has no `Debug`, so that it reaches no log.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Secret {
    Plain(Vec<u8>),
    /// Argon2, in the PHC string format.
    Hashed(String),
}

/// A quick hash of a password, which stays in memory.
pub(super) type Digest = Vec<u8>;

impl Secret {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let usable = |hash: PasswordHash| {
            Algorithm::try_from(hash.algorithm.as_str()).ok()?;
            hash.version.map(Version::try_from).transpose().ok()?;
            Params::try_from(&hash).ok().filter(|_| hash.salt.is_some() && hash.hash.is_some())
        };
        let params = PasswordHash::new(text).ok().and_then(usable);
        let params = params
            .ok_or("the second word must be an Argon2 hash; `leaseq passwd` makes the line")?;
        if params.m_cost() > MOST_KIB || params.t_cost() > MOST_PASSES {
            return Err("the hash costs more than 256 MiB or 16 passes");
        }
        Ok(Self::Hashed(text.to_owned()))
    }

    /// Takes tens of milliseconds if the secret is hashed.
    pub(super) fn admits(&self, password: &[u8]) -> bool {
        let Self::Hashed(text) = self else { return false };
        PasswordHash::new(text)
            .is_ok_and(|hash| Argon2::default().verify_password(password, &hash).is_ok())
    }

    /// A hash's text has a random salt, which salts the digest too.
    pub(super) fn digest(&self, password: &[u8]) -> Digest {
        let mut context = Context::new(&SHA256);
        context.update(if let Self::Hashed(text) = self { text.as_bytes() } else { b"" });
        context.update(password);
        context.finish().as_ref().to_vec()
    }
}

pub(super) fn check_length(password: &[u8]) -> Result<()> {
    if (1..=PASSWORD_BYTES).contains(&password.len()) {
        return Ok(());
    }
    let text = format!("a password of {} bytes is not allowed; use 1 to 1024", password.len());
    Err(Error::new(ErrorKind::Invalid, text))
}

/// Argon2id with a new salt, 19 MiB and two passes.
pub(super) fn hash(password: &[u8]) -> Result<String> {
    check_length(password)?;
    let hash = Argon2::default().hash_password(password);
    hash.map(|hash| hash.to_string())
        .map_err(|error| Error::new(ErrorKind::Io, format!("cannot hash the password: {error}")))
}
