//! What the fuzz target of schedules checks.

use super::record;
use super::spec::{Schedule, When};
use crate::clock::Millis;
use crate::limits;

/// Reads the input as a stored schedule, and as a cron text with a zone on its second line. Panics unless what is
/// accepted can be stored and read again, and has ticks that only rise.
pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let written = Schedule::new("fuzzed", When::cron(lines.next().unwrap_or_default()), "jobs", "");
    let written = lines.next().into_iter().fold(written, Schedule::zone);
    for schedule in record::decode("fuzzed", input).map(|it| it.0).into_iter().chain([written]) {
        let Ok(timing) = schedule.checked(limits::BATCH_BYTES) else { continue };
        let mut time = Millis(1_761_436_800_000);
        assert_eq!(
            record::decode("fuzzed", &record::encode(&schedule, time)),
            Some((schedule, time))
        );
        for _ in 0..4 {
            let next = timing.after(time, time);
            assert!(next > time || next == Millis::NEVER);
            time = next;
        }
    }
}
