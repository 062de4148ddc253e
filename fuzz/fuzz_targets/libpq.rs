//! No text that libpq would read causes a panic, and options that are written out again read the same.

#![no_main]

use leaseq_io::libpq::{keywords, password, service, url};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    drop((url(text), password(text, ["host", "5432", "shop", "me"]), service(text, "shop")));
    let Ok(options) = keywords(text) else { return };
    let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
    let written: String = options
        .iter()
        .map(|(name, value)| format!("{name}='{}' ", quoted(value.to_str().unwrap())))
        .collect();
    assert_eq!(keywords(&written), Ok(options));
});
