//! What the command line reads from people: payloads on standard input, a password file, sizes, rates,
//! times and sets. None panics, no payload is lost, and what is printed of it cannot steer a terminal.

#![no_main]
#![allow(dead_code, reason = "the command line's files hold more than their parsers")]

#[path = "../../io/src/cli/escape.rs"]
mod escape;
#[path = "../../io/src/cli/failure.rs"]
mod failure;
#[path = "../../io/src/cli/input.rs"]
mod input;
#[path = "../../io/src/cli/password.rs"]
mod password;
#[path = "../../io/src/cli/units.rs"]
mod units;
#[path = "../../io/src/cli/variable.rs"]
mod variable;

/// Where a failure would be printed.
mod output {
    pub(crate) fn note(_: impl std::fmt::Display) {}
}

/// Where a password file would be opened.
mod stdio {
    pub(crate) fn open(_: &std::path::Path) -> std::io::Result<std::io::Empty> {
        Ok(std::io::empty())
    }
}

use std::io::BufReader;

use input::Split;

/// Far less than `put` reads at once. That is quick to allocate, and lets reads cut a short input.
const READ_BYTES: usize = 61;

fn payloads(input: &[u8], split: Split) -> Option<Vec<Vec<u8>>> {
    let mut payloads = Vec::new();
    let keep = |batch| {
        payloads.extend(batch);
        Ok(())
    };
    input::for_each_batch(BufReader::with_capacity(READ_BYTES, input), split, keep)
        .ok()
        .map(|()| payloads)
}

fn check_payloads(input: &[u8]) {
    assert_eq!(payloads(input, Split::Never).unwrap(), [input]);
    let parts = input.split_inclusive(|&byte| byte == 0);
    let parts: Vec<_> = parts.map(|part| part.strip_suffix(&[0]).unwrap_or(part)).collect();
    assert_eq!(payloads(input, Split::Nul).unwrap(), parts);

    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd_byte) = input[2..].as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        let text = String::from_utf16(&units).ok();
        text.filter(|text| odd_byte.is_empty() && !text.starts_with('\u{feff}'))
            .map(String::into_bytes)
    };
    let text = match input {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => Some(text.to_vec()),
    };
    let found = payloads(input, Split::Lines);
    // Broken UTF-16 and a repeated mark have no one right reading.
    let Some(text) = text else { return };
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let lines = lines.map(|it| it.strip_suffix(b"\r\n").or(it.strip_suffix(b"\n")).unwrap_or(it));
    match found {
        Some(payloads) => assert!(!text.contains(&0) && lines.eq(payloads)),
        None => assert!(text.contains(&0) || text.contains(&b'\r') && !text.contains(&b'\n')),
    }
}

fn check_secret(input: &[u8]) {
    if let Ok(found) = password::only_line(input) {
        assert!(found == found.trim_ascii() && !found.iter().any(|byte| b"\0\r\n".contains(byte)));
        assert_eq!(found, input.trim_ascii());
    }
    let value = variable::trimmed(input);
    assert!(!value.ends_with(b"\n") && !value.ends_with(b"\r"));
}

fn check_escapes(input: &[u8]) {
    let value = leaseq_io::operator::json::with_bytes(serde_json::json!({}), "payload", input);
    let json = escape::json(&value);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), value);
    assert!(!json.contains(char::is_control) && !escape::cell(input).contains(char::is_control));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // These two cost the most, so each input gets one of them, and the fuzzer varies the length.
    [check_payloads, check_escapes][input.len() % 2](input);
    check_secret(input);

    let Ok(text) = str::from_utf8(input) else { return };
    _ = units::parse_size(text).map(units::size);
    _ = units::parse_time(text).map(units::date);
    _ = units::parse_queues(text);
    if let Ok(rate) = units::parse_rate(text) {
        assert_eq!(units::parse_rate(&units::rate(rate)), Ok(rate));
    }
    if let Ok(duration) = units::parse_duration(text) {
        assert_eq!(units::parse_duration(&units::duration(duration)), Ok(duration));
    }
});
