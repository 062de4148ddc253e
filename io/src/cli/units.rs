//! Durations and sizes, as people write and read them.

use bytesize::ByteSize;

pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.parse::<ByteSize>().map_err(|_| "write a size like 4096, 500kB or 64MiB")?;
    Ok(size.as_u64())
}
