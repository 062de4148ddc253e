//! Durations, times, sizes, rates and sets of queues, as people write and read them.

use std::fmt::Display;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytesize::ByteSize;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use leaseq::{QueueSet, Rate};
use leaseq_io::operator::json::unix_ms;

/// A unit's name, and how many bytes or milliseconds it has. Only these are taken, since people disagree
/// about the others: `5M` is minutes or months, and `64M` or `64KB` is decimal or binary.
type Unit = (&'static str, u64);

const SIZE_UNITS: [Unit; 10] = [
    ("", 1),
    ("B", 1),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
];
/// The largest comes first, as `duration` prints them.
const TIME_UNITS: [Unit; 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

pub(super) fn parse_size(text: &str) -> Result<u64, &'static str> {
    let advice = "write a size like 4096, 500kB or 64MiB; \
                  the units are B, kB, MB, GB, TB, KiB, MiB, GiB and TiB";
    match quantity(text.trim_ascii(), &SIZE_UNITS) {
        Some((bytes, "")) => Ok(bytes),
        _ => Err(advice),
    }
}

pub(super) fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let advice = "write a duration like 250ms, 30s, 5m, 2h, 7d or 1h30m; there are no other units";
    let (mut rest, mut total_ms) = (text.trim_ascii(), 0u64);
    // Zero is the same in every unit.
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    loop {
        let (part_ms, after) = quantity(rest, &TIME_UNITS).ok_or(advice)?;
        (rest, total_ms) = (after.trim_ascii_start(), total_ms.checked_add(part_ms).ok_or(advice)?);
        if rest.is_empty() {
            return Ok(Duration::from_millis(total_ms));
        }
    }
}

/// It must have an offset, since the server's zone need not be this machine's.
pub(super) fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let advice =
        "write a time with its offset, like 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00";
    text.trim_ascii().parse().map(system_time).map_err(|_| advice)
}

/// A time before 1970 is as much in the past as any other.
fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::try_from(time.as_duration()).unwrap_or_default()
}

/// An age, a time with its offset, or a date or a time in this machine's zone.
pub(super) fn parse_date_or_age(text: &str) -> Result<SystemTime, &'static str> {
    let advice = "write an age like 15m or 2d, or a date like 2030-01-31, \"2030-01-31 09:00\" or 2030-01-31T09:00:00Z";
    let ago = |age| SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH);
    let local = || {
        let time = text
            .trim_ascii()
            .parse::<DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::system())
            .ok()?;
        Some(system_time(time.timestamp()))
    };
    parse_duration(text).map(ago).or(parse_time(text)).ok().or_else(local).ok_or(advice)
}

pub(super) fn parse_rate(text: &str) -> Result<Rate, &'static str> {
    let advice = "write a rate like 10/s, 500/m or 3/10s";
    let (count, period) = text.split_once('/').ok_or(advice)?;
    let period = period.trim_ascii();
    let period = if period.starts_with(char::is_alphabetic) {
        parse_duration(&format!("1{period}"))
    } else {
        parse_duration(period)
    };
    Ok(Rate::new(count.trim_ascii().parse().map_err(|_| advice)?, period.map_err(|_| advice)?))
}

/// Reads one queue's name, or several with weights, as in `mail:3,images`.
pub(super) fn parse_queues(text: &str) -> leaseq::Result<QueueSet> {
    let member =
        |part| match str::split_once(part, ':').map(|(name, weight)| (name, weight.parse())) {
            Some((name, Ok(weight))) => (name, weight),
            // The set refuses it by name.
            _ => (part, 1),
        };
    QueueSet::weighted(text.split(',').map(member))
}

/// Reads a number and its unit from the start of `text`. Returns the amount, rounded up, and the rest.
fn quantity<'a>(text: &'a str, units: &[Unit]) -> Option<(u64, &'a str)> {
    let front = |text: &'a str, is_part: fn(char) -> bool| {
        text.split_at(text.find(|it| !is_part(it)).unwrap_or(text.len()))
    };
    let (number, rest) = front(text, |it| it.is_ascii_digit() || it == '.');
    let (name, rest) = front(rest.trim_ascii_start(), char::is_alphabetic);
    let &(_, factor) = units.iter().find(|unit| unit.0 == name)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // Bytes and milliseconds have no parts, and `1.000` is a thousand in much of the world.
    if factor == 1 && !fraction.is_empty() {
        return None;
    }
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    Some((digits.checked_mul(factor.into())?.div_ceil(scale).try_into().ok()?, rest))
}

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// In the units that `parse_duration` takes.
pub(super) fn duration(duration: Duration) -> String {
    let mut left_ms = millis(duration);
    let part = |&(name, factor): &Unit| {
        let count = left_ms / factor;
        left_ms %= factor;
        (count > 0).then(|| format!("{count}{name}"))
    };
    let text: String = TIME_UNITS.iter().filter_map(part).collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// As `parse_rate` takes it.
pub(super) fn rate(rate: Rate) -> String {
    format!("{}/{}", rate.count, duration(rate.period))
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(super) fn date(time: SystemTime) -> String {
    let seconds = (unix_ms(time) / 1000).min(Timestamp::MAX.as_second() as u64);
    Timestamp::from_second(seconds as i64).unwrap_or_default().to_string()
}

/// As [`date`], with the milliseconds.
pub(super) fn exact_date(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

/// "1 queue", or "2 queues".
pub(super) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
