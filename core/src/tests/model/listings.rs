//! The calls that only look: stats, peeks and dead letters.

use std::time::Duration;

use super::plain::{Item, Phase, Plain};
use super::world::{World, unix_ms};
use crate::{MessageState, Page, Queue, QueueStats, StoredMessage};

impl World {
    pub(super) fn compare_a_listing(&mut self, name: &str) {
        let mut page = Page::first(self.dice.pick(&[0, 1, 3, 70, usize::MAX]));
        if !self.queues[name].ids.is_empty() && self.dice.one_in(2) {
            page = page.after(self.dice.pick(&self.queues[name].ids));
        }
        let (choice, now) = (self.dice.below(3), self.now);
        self.note(format_args!("list {name}: way {choice}, {page:?}"));
        let (queue, plain) = self.pair(name);
        match choice {
            0 => compare_stats(&queue, plain, now),
            1 => compare_peek(&queue, plain, page),
            _ => compare_dead_letters(&queue, plain, page),
        }
    }

    pub(super) fn compare_everything(&self) {
        let queues = self.engine.queues().unwrap();
        assert!(queues.iter().map(Queue::name).eq(self.queues.keys().copied()), "{queues:?}");
        for (queue, plain) in queues.iter().zip(self.queues.values()) {
            assert_eq!(queue.spec().settings(), &plain.settings);
            compare_peek(queue, plain, Page::first(usize::MAX));
            compare_dead_letters(queue, plain, Page::first(usize::MAX));
            compare_stats(queue, plain, self.now);
        }
    }
}

pub(super) fn assert_same_message(got: &StoredMessage, Item { letter, enqueued_at, .. }: &Item) {
    assert_eq!(got.payload(), &letter.payload);
    assert_eq!((got.priority(), unix_ms(got.enqueued_at())), (letter.priority, *enqueued_at));
    assert_eq!((got.group(), got.dedupe_key()), (letter.group.as_deref(), letter.key.as_deref()));
    assert!(got.headers().eq(letter.headers.iter().map(|(name, value)| (&**name, &**value))));
}

fn compare_stats(queue: &Queue, plain: &Plain, now: u64) {
    let mut expected = QueueStats {
        bytes: plain.size().1,
        discarded: plain.discarded,
        is_paused: plain.is_paused,
        ..QueueStats::default()
    };
    for item in &plain.items {
        match item.phase {
            Phase::Ready => {
                expected.ready += 1;
                let age = Duration::from_millis(now - item.enqueued_at);
                expected.oldest_ready_age = expected.oldest_ready_age.max(Some(age));
            }
            Phase::Delayed { .. } => expected.delayed += 1,
            Phase::Leased { .. } => expected.leased += 1,
            Phase::Dead { .. } => expected.dead += 1,
        }
    }
    // The totals count from the open, which the model does not know of.
    let held = QueueStats { enqueued: 0, delivered: 0, acked: 0, ..queue.stats().unwrap() };
    assert_eq!(held, expected, "{queue:?}");
}

fn compare_peek(queue: &Queue, plain: &Plain, page: Page) {
    let (got, expected) = (queue.peek(page).unwrap(), listed(plain, page, false));
    for (got, item) in got.iter().zip(&expected) {
        let (phase, consumer) = match got.state() {
            MessageState::Ready => (Phase::Ready, &item.consumer),
            MessageState::Delayed { until } => {
                (Phase::Delayed { until: unix_ms(*until) }, &item.consumer)
            }
            MessageState::Leased { until, consumer } => {
                (Phase::Leased { until: unix_ms(*until) }, consumer)
            }
        };
        assert_eq!(
            (got.id(), got.attempts(), &phase, consumer),
            (plain.ids[item.number], item.attempts, &item.phase, &item.consumer)
        );
        assert_same_message(got, item);
    }
    assert_eq!(got.len(), expected.len(), "{queue:?}");
}

fn compare_dead_letters(queue: &Queue, plain: &Plain, page: Page) {
    let (got, expected) = (queue.dead_letters(page).unwrap(), listed(plain, page, true));
    for (got, item) in got.iter().zip(&expected) {
        let phase = Phase::Dead { since: unix_ms(got.died_at()), reason: got.reason().into() };
        assert_eq!(
            (got.id(), got.attempts(), &phase),
            (plain.ids[item.number], item.attempts, &item.phase)
        );
        assert_same_message(got, item);
    }
    assert_eq!(got.len(), expected.len(), "{queue:?}");
}

fn listed(plain: &Plain, page: Page, is_dead: bool) -> Vec<&Item> {
    let items = plain.items.iter().filter(|item| Some(plain.ids[item.number]) > page.parts().after);
    let items = items.filter(|item| matches!(item.phase, Phase::Dead { .. }) == is_dead);
    items.take(page.parts().count).collect()
}
