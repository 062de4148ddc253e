//! What the journal of a run must show.

use std::collections::{BTreeMap, BTreeSet};

use super::VISIBILITY;
use super::journal::{Entry, Event, Subject};
use super::member::{group_of, has_dedupe_key};

/// Each process has a clock of its own, and stores round their times.
const SKEW_US: u64 = 20_000;

pub(super) fn check(entries: &[Entry], struck_us: u64) {
    let all = |event| entries.iter().filter(move |it| it.event == event);
    let numbers = |event, until_us| -> BTreeSet<u64> {
        all(event).filter(|it| it.at_us < until_us).map(|it| it.subject.number).collect()
    };
    let unhandled = |until_us| &numbers(Event::Sent, until_us) - &numbers(Event::Handled, until_us);
    assert!(!unhandled(struck_us).is_empty(), "the queue was empty when the trouble began");
    assert_eq!(unhandled(u64::MAX), BTreeSet::new(), "confirmed messages were never handled");

    let first_us = |event| {
        let mut times = BTreeMap::new();
        for Entry { subject, at_us, .. } in all(event) {
            let first = times.entry(subject.id).or_insert(*at_us);
            *first = *at_us.min(first);
        }
        times
    };
    let (handled_us, acked_us) = (first_us(Event::Handled), first_us(Event::Acked));
    let (mut ids, mut holds) = (BTreeMap::new(), Vec::new());
    for took @ &Entry { subject: Subject { number, id, asked_us }, at_us, .. } in all(Event::Took) {
        let is_back = acked_us.get(&id).is_some_and(|&acked_us| acked_us < asked_us);
        assert!(!is_back, "an acknowledged message came back: {took:?}");
        let is_copy = *ids.entry(number).or_insert(id) != id;
        assert!(!(is_copy && has_dedupe_key(number)), "a key was stored twice: {took:?}");
        let handled_us = *handled_us.get(&id).unwrap_or_else(|| panic!("{took:?} vanished"));
        if at_us < handled_us {
            holds.push((group_of(number), at_us, handled_us, took));
        }
    }

    // Until it is handled no ack has been sent, so a message holds its group. Only the message itself
    // may go out again in that time, and only once its lease has lapsed.
    holds.sort_by_key(|&(group, from_us, ..)| (group, from_us));
    for (&(group, _, until_us, first), &(next_group, from_us, _, next)) in
        holds.iter().zip(&holds[1..])
    {
        let lapse_us = first.subject.asked_us + VISIBILITY.as_micros() as u64 - SKEW_US;
        let is_redelivery = first.subject.id == next.subject.id && from_us >= lapse_us;
        assert!(
            group != next_group || from_us >= until_us || is_redelivery,
            "group {group} was leased twice at once: {first:?} and {next:?}"
        );
    }
}

#[test]
fn the_verdict_finds_each_broken_promise() {
    use Event::*;
    let passes = |story: &[(Event, u64, u64, u64)]| {
        let entry = |&(event, number, id, at_ms): &(Event, u64, u64, u64)| {
            let (at_us, member) = (at_ms * 1000, 0);
            Entry { event, member, at_us, subject: Subject { number, id, asked_us: at_us } }
        };
        let start = [(Sent, 0, 0, 1), (Took, 0, 0, 10), (Handled, 0, 0, 5000), (Acked, 0, 0, 5001)];
        let entries: Vec<_> = start.iter().chain(story).map(entry).collect();
        std::panic::catch_unwind(|| check(&entries, 5000)).is_ok()
    };
    assert!(passes(&[(Took, 0, 0, 3000), (Took, 7, 1, 6000), (Handled, 7, 1, 6001)]));
    assert!(!passes(&[(Sent, 1, 1, 2)]), "lost");
    assert!(!passes(&[(Took, 0, 0, 1000)]), "leased again too soon");
    assert!(!passes(&[(Took, 7, 1, 3000), (Handled, 7, 1, 3001)]), "overtaken in its group");
    assert!(!passes(&[(Took, 0, 0, 6000)]), "back after its ack");
    assert!(!passes(&[(Took, 0, 1, 6000), (Handled, 0, 1, 6001)]), "stored twice");
}
