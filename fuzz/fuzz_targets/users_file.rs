//! No users file causes a panic, and its line ends and comments change nothing.

#![no_main]

use leaseq_io::Users;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    let read = |text: &str| format!("{:?}", text.parse::<Users>().ok());
    let saved = format!("\u{feff}# users\r\n{}", text.replace('\n', " \r\n"));
    assert_eq!(read(text), read(&saved));
});
