//! Where a password comes from. It is never an argument, which every user of the machine could read.

use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::failure::{Failure, Outcome};
use super::{stdio, variable};

pub(super) const VARIABLE: &str = "LEASEQ_PASSWORD";

/// Far more than a password may have, so that a device with no end is refused.
const FILE_BYTES: u64 = 4096;

/// The password in `file`, or else the one in the environment.
pub(super) fn find(file: Option<&Path>) -> Outcome<Option<Vec<u8>>> {
    file.map_or_else(
        || Ok(variable::get(VARIABLE).map(OsStringExt::into_vec)),
        |path| read(path).map(Some),
    )
}

pub(super) fn read(path: &Path) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    stdio::open(path)
        .and_then(|file| leaseq_io::decoded(file).take(FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::io(format_args!("read the password file {path:?}"), error))?;
    let refused = |fault| Failure::Failed(format!("the password file {path:?} {fault}"));
    only_line(&bytes).map(<[u8]>::to_vec).map_err(refused)
}

/// Leaves out the line ends and blank lines that an editor adds.
pub(super) fn only_line(bytes: &[u8]) -> Result<&[u8], &'static str> {
    if bytes.len() as u64 > FILE_BYTES {
        return Err("is too long to be a password");
    }
    if bytes.contains(&0) {
        return Err("is binary, or UTF-16 with no byte-order mark; save it as UTF-8");
    }
    let lines = bytes.split(|byte| b"\r\n".contains(byte));
    let mut lines = lines.filter(|line| !line.trim_ascii().is_empty());
    match (lines.next(), lines.next()) {
        (Some(line), None) if line == line.trim_ascii() => Ok(line),
        // The space may or may not belong to the password, and a wrong guess locks clients out.
        (Some(_), None) => Err("has a space before or after the password; remove it"),
        (None, _) => Err("is empty"),
        _ => Err("has several lines; it must hold the password alone"),
    }
}
