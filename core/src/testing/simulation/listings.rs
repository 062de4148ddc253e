//! The calls that only look: stats, peeks, dead letters and reads.

use std::collections::BTreeSet;

use crate::StreamEvent;
use std::time::Duration;

use super::model::{Name, Serial, Subject, serial_of};
use super::plain_queue::{Item, Phase};
use super::survivors::all_claims;
use super::wall_clock::reported;
use super::world::{World, unix_ms};
use crate::clock::Calibration;
use crate::{
    DeadLetter, MessageId, MessageState, Page, Peeked, Queue, QueueStats, Result, StoredMessage,
};

const ALL: usize = usize::MAX;

/// A message as a listing shows it.
#[derive(Debug)]
pub(super) struct Standing {
    pub(super) serial: Serial,
    pub(super) id: MessageId,
    attempts: u32,
    phase: Phase,
    consumer: Option<String>,
    /// A listing of dead letters does not show it.
    deliveries: Option<u32>,
    last_error: Option<String>,
}

impl Standing {
    fn new(message: &StoredMessage, attempts: u32, phase: Phase, consumer: Option<String>) -> Self {
        let (serial, id) = (serial_of(message.payload()), message.id());
        Self { serial, id, attempts, phase, consumer, deliveries: None, last_error: None }
    }

    fn peeked(got: &Peeked) -> Self {
        let (phase, consumer) = match got.state() {
            MessageState::Ready => (Phase::Ready, None),
            MessageState::Delayed { until } => (Phase::Delayed { until: unix_ms(*until) }, None),
            MessageState::Leased { until, consumer } => {
                (Phase::Leased { until: unix_ms(*until) }, consumer.clone())
            }
            MessageState::Dead { since, reason } => {
                (Phase::Dead { since: unix_ms(*since), reason: reason.clone() }, None)
            }
        };
        let (deliveries, last_error) = (Some(got.deliveries()), got.last_error().map(Into::into));
        Self { deliveries, last_error, ..Self::new(got, got.attempts(), phase, consumer) }
    }

    fn dead(got: &DeadLetter) -> Self {
        let phase = Phase::Dead { since: unix_ms(got.died_at()), reason: got.reason().into() };
        Self {
            last_error: got.last_error().map(Into::into),
            ..Self::new(got, got.attempts(), phase, None)
        }
    }

    pub(super) fn is_of(&self, item: &Item, time: &Calibration) -> bool {
        let mut phase = item.phase.clone();
        if let Phase::Delayed { until: at }
        | Phase::Leased { until: at }
        | Phase::Dead { since: at, .. } = &mut phase
        {
            *at = reported(time, *at);
        }
        let consumer = item.consumer.filter(|_| matches!(item.phase, Phase::Leased { .. }));
        (self.serial, self.attempts, &self.phase, self.consumer.as_deref())
            == (item.letter.serial, item.attempts, &phase, consumer)
            && self.last_error == item.last_error
            && self.deliveries.is_none_or(|count| count == item.deliveries)
    }
}

pub(super) fn standings(queue: &Queue) -> Result<Vec<Standing>> {
    let (living, dead) = (queue.peek(Page::first(ALL))?, queue.dead_letters(Page::first(ALL))?);
    Ok(living.iter().map(Standing::peeked).chain(dead.iter().map(Standing::dead)).collect())
}

pub(super) fn assert_same_message(
    got: &StoredMessage,
    Item { letter, enqueued_at, .. }: &Item,
    time: &Calibration,
) {
    assert_eq!(got.payload(), &letter.payload.0);
    assert_eq!(
        (got.priority(), unix_ms(got.enqueued_at())),
        (letter.priority, reported(time, *enqueued_at))
    );
    assert_eq!((got.group(), got.dedupe_key()), (letter.group, letter.key));
    assert_eq!((got.tenant(), got.replaces()), (letter.tenant, letter.replaces));
    assert!(got.headers().eq(letter.headers.iter().map(|(name, value)| (*name, &**value))));
}

impl World {
    pub(super) fn compare_a_listing(&mut self, name: Name) -> Result<()> {
        let mut page = Page::first(self.dice.pick(&[0, 1, 3, 70, ALL]));
        let items = &self.model.queues[name].items;
        if !items.is_empty() && self.dice.one_in(2) {
            let item = &items[self.dice.below(items.len())];
            page = page.after(self.ids.by_serial[&item.letter.serial]);
        }
        self.note(format_args!("list {name}: {page:?}"));
        if self.dice.one_in(3) {
            self.compare_stats(name, true)
        } else {
            self.compare_pages(name, page)
        }
    }

    pub(super) fn find(&mut self, name: Name) -> Result<()> {
        let Some(id) = self.some_id(name, false) else { return Ok(()) };
        self.note(format_args!("find {name} {id}"));
        let (got, time) = (self.queue(name).find(id)?, &self.engine().time().calibration());
        let item = self.model.queues[name]
            .items
            .iter()
            .find(|it| self.ids.by_serial[&it.letter.serial] == id);
        assert_eq!(got.is_some(), item.is_some(), "{got:?} against {item:?}");
        if let Some((got, item)) = got.zip(item) {
            assert!(Standing::peeked(&got).is_of(item, time), "{got:?} is not {item:?}");
            assert_same_message(&got, item, time);
        }
        Ok(())
    }

    pub(super) fn compare_what_is_visible(&self) -> Result<()> {
        self.model.queues.keys().try_for_each(|name| self.compare_pages(name, Page::first(ALL)))?;
        self.model.streams.keys().try_for_each(|name| self.compare_stream(name))
    }

    pub(super) fn compare_everything(&self, unclear: &BTreeSet<Subject>) -> Result<()> {
        let (queues, streams) = (self.engine().queues()?, self.engine().streams()?);
        assert!(
            queues.iter().map(|it| it.name()).eq(self.model.queues.keys().copied()),
            "{queues:?}"
        );
        assert!(streams.iter().map(|it| it.name()).eq(self.model.streams.keys().copied()));
        self.compare_what_is_visible()?;
        for name in self.model.queues.keys() {
            self.compare_stats(name, !unclear.contains(&Subject::Queue(name)))?;
        }
        for claim @ [consumer, source, id] in all_claims() {
            let is_made = self.engine().is_claimed(consumer, source, id)?;
            assert_eq!(is_made, self.model.claims.contains_key(&claim), "{claim:?}");
        }
        Ok(())
    }

    pub(super) fn compare_stream(&self, name: Name) -> Result<()> {
        let (stream, plain) = (self.stream(name), &self.model.streams[name]);
        let (stats, visible) = (stream.stats()?, plain.visible(self.model.hidden_from));
        assert_eq!(stream.spec().settings(), &plain.settings);
        assert_eq!(
            (stats.first - 1, stats.tip),
            (plain.floor as u64, visible.len() as u64),
            "{name}"
        );
        let positions = stats.positions.iter().map(|it| (it.name.as_str(), it.position.seq()));
        assert!(positions.eq(plain.positions.iter().map(|(&by, &at)| (by, at))), "{stats:?}");
        let events = stream.read(plain.floor as u64, ALL)?;
        assert_eq!(events.len(), visible.len() - plain.floor);
        for (got, event) in events.iter().zip(&visible[plain.floor..]) {
            assert_eq!(got.payload(), &*event.payload);
            assert!(got.headers().map(|it| (it.0, it.1.to_vec())).eq(event.header()));
            assert!(
                self.positions.by_serial.get(&event.serial).is_none_or(|&it| it == got.position())
            );
        }
        assert!(events.is_sorted_by_key(StreamEvent::appended_at));
        let mut times: Vec<_> = events.iter().map(StreamEvent::appended_at).collect();
        times.dedup();
        for time in times.into_iter().flat_map(|time| [time, time + Duration::from_millis(1)]) {
            let earlier = events.partition_point(|event| event.appended_at() < time);
            assert_eq!(stream.position_at(time)?.seq(), (plain.floor + earlier) as u64);
        }
        Ok(())
    }

    /// Two versions of a message that are listed alike may have become ready at different times.
    fn compare_stats(&self, name: Name, is_age_known: bool) -> Result<()> {
        let (queue, plain) = (self.queue(name), &self.model.queues[name]);
        let mut expected = plain.stats(self.model.now);
        // The totals count from the open, which the model does not know of.
        let held = QueueStats { enqueued: 0, delivered: 0, acked: 0, ..queue.stats()? };
        if !is_age_known {
            expected.oldest_ready_age = expected.oldest_ready_age.and(held.oldest_ready_age);
        }
        assert_eq!(held, expected, "{queue:?}");
        self.count_flow(name);
        assert_eq!(queue.spec().settings(), &*plain.settings);
        Ok(())
    }

    fn compare_pages(&self, name: Name, page: Page) -> Result<()> {
        let (living, dead) = (self.queue(name).peek(page)?, self.queue(name).dead_letters(page)?);
        self.compare_page(name, page, false, living.iter().map(|it| (&**it, Standing::peeked(it))));
        self.compare_page(name, page, true, dead.iter().map(|it| (&**it, Standing::dead(it))));
        Ok(())
    }

    fn compare_page<'a>(
        &self,
        name: Name,
        page: Page,
        is_dead: bool,
        mut got: impl Iterator<Item = (&'a StoredMessage, Standing)>,
    ) {
        let items = self.model.queues[name].items.iter().filter(|item| {
            item.letter.serial < self.model.hidden_from
                && matches!(item.phase, Phase::Dead { .. }) == is_dead
        });
        let items = items.map(|item| (item, self.ids.by_serial[&item.letter.serial]));
        let (mut last_id, time) = (page.parts().after, &self.engine().time().calibration());
        for (item, id) in
            items.filter(|it| Some(it.1) > page.parts().after).take(page.parts().count)
        {
            let (message, standing) = got.next().unwrap_or_else(|| panic!("{name} lacks {item:?}"));
            assert!(
                standing.is_of(item, time) && standing.id == id,
                "{standing:?} is not {item:?}"
            );
            assert!(last_id.replace(id) < Some(id), "a later enqueue has a lesser id, {id}");
            assert_same_message(message, item, time);
        }
        let extra = got.next().map(|extra| extra.1);
        assert!(extra.is_none(), "{name} should not show {extra:?}");
    }
}
