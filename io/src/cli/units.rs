//! Durations, times and sizes, as people write and read them.

use std::fmt::Display;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytesize::ByteSize;

/// The end of the year 9999, the last that RFC 3339 can write.
const LAST_DATE_MS: u64 = 253_402_300_799_000;

pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.parse::<ByteSize>().map_err(|_| "write a size like 4096, 500kB or 64MiB")?;
    Ok(size.as_u64())
}

pub(super) fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| "write a duration with its unit, like 250ms, 30s, 5m, 2h or 7d".to_owned())
}

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

pub(super) fn duration(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(super) fn unix_ms(time: SystemTime) -> u64 {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(super) fn date(time: SystemTime) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(unix_ms(time).min(LAST_DATE_MS));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// "1 queue", or "2 queues".
pub(super) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
