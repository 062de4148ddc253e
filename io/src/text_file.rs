//! Reading a small file that a person has saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use leaseq::{Error, ErrorKind, Result};

/// So that a device with no end is refused.
const MOST_BYTES: u64 = 16 << 20;

/// Drops a byte-order mark, and converts UTF-16 that has one to UTF-8. Other input passes unchanged,
/// whether or not it is UTF-8.
pub fn decoded(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(input)
}

/// `what` names the file in an error, as in "the users file".
pub(crate) fn read(what: &str, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| decoded(file).take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot read {what} {path:?}: {error}"))
        })?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{what} {path:?} is larger than 16 MiB"),
        ));
    }
    Ok(bytes)
}
