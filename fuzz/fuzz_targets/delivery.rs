//! Any sequence of calls on a delivery queue agrees with the plain model. The first byte is the
//! capacity, and each further byte a call.

#![no_main]

#[path = "../../core/tests/delivery_model/model.rs"]
mod model;

use leaseq::delivery::Class;
use model::{Ending, Send, Step};

/// The model's own cost grows with the square of the steps.
const MAX_STEPS: usize = 400;

fn send(byte: u8) -> Send {
    match byte {
        0 => Send::Enqueue(Class::Enduring, None),
        1 => Send::Enqueue(Class::Control, Some(1)),
        2 => Send::Repair,
        7 => Send::Clear,
        255 => Send::Close,
        128.. => Send::Enqueue(Class::Ephemeral, None),
        key => Send::Enqueue(Class::Ephemeral, Some(key)),
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((capacity, calls)) = data.split_first() else { return };
    let (mut calls, mut steps) = (calls.iter().copied().take(MAX_STEPS), Vec::new());
    while let Some(byte) = calls.next() {
        let mut head = |ending| {
            let count = calls.next().unwrap_or(0) % 4;
            Step::Head(calls.by_ref().take(count.into()).map(send).collect(), ending)
        };
        steps.push(match byte {
            3 => Step::Next,
            4 => head(Ending::Consume),
            5 => head(Ending::Drop),
            6 => head(Ending::Leak),
            _ => Step::Send(send(byte)),
        });
    }
    model::check(usize::from(capacity % 80) + 1, &steps);
});
