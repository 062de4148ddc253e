//! Random calls through two handles on one store, with every answer checked against the plain model.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crate::clock::Calibration;
use crate::document::{Bodies, DocumentStore, Index, MemoryStore};
use crate::testing::simulation::dice::{Dice, LONGEST_PERIOD_MS};
use crate::testing::simulation::listings::assert_same_message;
use crate::testing::simulation::model::Serial;
use crate::testing::simulation::plain_queue::{Item, Phase, PlainQueue};
use crate::testing::simulation::world::unix_ms;
use crate::{
    DocumentQueue, Enqueued, ManualClock, MessageId, Page, QueueSpec, QueueStore, Receipt, Receive,
};

const NAME: &str = "jobs";
const STEPS: usize = 1000;

struct Scenario {
    dice: Dice,
    clock: ManualClock,
    /// The next call goes through the first.
    handles: [DocumentQueue<MemoryStore>; 2],
    plain: PlainQueue,
    ids: BTreeMap<Serial, MessageId>,
    receipts: Vec<Receipt>,
}

#[test]
fn every_answer_agrees_with_the_plain_model() {
    super::for_each_seed(40, |seed| {
        let (store, clock) = (MemoryStore::new(), ManualClock::new());
        let mut run = Scenario {
            dice: Dice::new(seed, false),
            handles: [(); 2].map(|()| DocumentQueue::new(store.clone()).clock(clock.clone())),
            plain: PlainQueue::new(QueueSpec::new(NAME).0.into(), unix_ms(clock.now())),
            ids: BTreeMap::new(),
            receipts: Vec::new(),
            clock,
        };
        run.declare();
        (0..STEPS).for_each(|_| run.step());
        run.compare_listings(Page::first(usize::MAX));
        assert_eq!(run.receipts.iter().collect::<HashSet<_>>().len(), run.receipts.len());

        assert_eq!(run.queues().purge(NAME).unwrap(), run.plain.purge());
        run.clock.advance(Duration::from_millis(LONGEST_PERIOD_MS));
        run.queues().stats(NAME).unwrap();
        let left = store.scan(Index::Key, "jobs/".."jobs0", 99, Bodies::Without).unwrap();
        // What stays is one document of each kind, or a fixed number.
        let is_fixed = |key: &str| key.ends_with('/') || key.starts_with("jobs/gone/");
        assert!(left.iter().all(|document| is_fixed(&document.key)), "{left:?}");
    });
}

impl Scenario {
    fn queues(&self) -> &DocumentQueue<MemoryStore> {
        &self.handles[0]
    }

    fn step(&mut self) {
        self.handles.rotate_left(self.dice.below(2));
        self.dice.wall_time = Some(self.clock.now());
        match self.dice.below(200) {
            0..50 => self.enqueue(),
            50..90 => self.receive(),
            90..120 => self.ack(),
            120..150 => self.give_back_or_extend(),
            150..173 => self.clock.advance(self.dice.span().min(Duration::from_secs(1))),
            173..181 => self.redrive(),
            181..191 => {
                let page = Page::first(self.dice.pick(&[0, 1, 3, usize::MAX]));
                let after = self.some_serial().filter(|_| self.dice.one_in(2));
                self.compare_listings(after.map_or(page, |serial| page.after(self.ids[&serial])));
            }
            191..194 => self.declare(),
            194..196 => self.dice.change_phase(),
            196..199 => {
                let store = self.queues().store().clone();
                self.handles[0] = DocumentQueue::new(store).clock(self.clock.clone());
            }
            _ => assert_eq!(self.queues().purge(NAME).unwrap(), self.plain.purge()),
        }
        self.plain.reach(unix_ms(self.clock.now()));
    }

    fn declare(&mut self) {
        let old = &self.plain.settings;
        if old.rate_limit.or(old.rate_limit_per_tenant).is_some() {
            // The model cannot carry a debt over to another rate, so it is paid first.
            self.clock.advance(Duration::from_millis(LONGEST_PERIOD_MS));
            self.plain.reach(unix_ms(self.clock.now()));
        }
        let spec = self.dice.spec(NAME);
        // On both, or the other would keep to the old settings for a moment.
        self.handles.iter().for_each(|handle| handle.declare(spec.clone()).unwrap());
        assert_eq!(self.queues().queues().unwrap(), std::slice::from_ref(&spec));
        self.plain.settings = spec.0.into();
    }

    fn enqueue(&mut self) {
        let count = self.dice.count();
        let letters = self.dice.letters(count);
        let messages: Vec<_> = letters.iter().map(|letter| letter.message()).collect();
        let got = self.queues().enqueue_batch(NAME, &messages).map_err(|error| error.kind());
        let expected = self.plain.enqueue(&letters, self.plain.size(), Serial::MAX);
        assert_eq!(got.as_ref().map(Vec::len), expected.as_ref().map(Vec::len));
        let answers = got.into_iter().flatten().zip(expected.into_iter().flatten());
        let answers: Vec<_> = answers.zip(letters.iter().map(|letter| letter.serial)).collect();
        for &((got, first), _) in answers.iter().filter(|((_, first), own)| first == own) {
            assert!(self.ids.values().next_back() < Some(&got.id()));
            self.ids.insert(first, got.id());
        }
        for ((got, first), own) in answers {
            assert_eq!(got, Enqueued::new(self.ids[&first], first != own));
        }
    }

    fn receive(&mut self) {
        let count = self.dice.count();
        let visibility_ms = self.dice.one_in(3).then(|| self.dice.span_ms());
        let visibility = visibility_ms.map(Duration::from_millis);
        let request = visibility.into_iter().fold(Receive::up_to(count), Receive::visibility);
        let leases = self.queues().receive(NAME, request).unwrap();
        let serial = |id| *self.ids.iter().find(|it| *it.1 == id).unwrap().0;
        let chosen: Vec<_> = leases.iter().map(|lease| serial(lease.id())).collect();
        let places = self.plain.receive(count, visibility_ms, None, Serial::MAX, &chosen);
        assert_eq!(leases.len(), places.len(), "{leases:?}");
        for (lease, place) in leases.iter().zip(places) {
            let item = &mut self.plain.items[place];
            assert_eq!(
                (lease.id(), lease.attempt()),
                (self.ids[&item.letter.serial], item.attempts)
            );
            assert_same_message(lease, item, &Calibration::default());
            item.receipt = Some(lease.receipt());
            self.receipts.push(lease.receipt());
        }
    }

    fn ack(&mut self) {
        let receipts: Vec<_> = (0..self.dice.count()).filter_map(|_| self.some_receipt()).collect();
        let expected = receipts.iter().filter_map(|&receipt| self.plain.ack(receipt)).count();
        assert_eq!(self.queues().ack_batch(NAME, &receipts).unwrap(), expected);
    }

    fn give_back_or_extend(&mut self) {
        let Some(receipt) = self.some_receipt() else { return };
        let (queues, plain) = (&self.handles[0], &mut self.plain);
        let (nack, span_ms) = (self.dice.nack(), self.dice.span_ms());
        let (got, expected) = match self.dice.below(4) {
            0 if self.dice.one_in(2) => (queues.release(NAME, receipt), plain.release(receipt, 0)),
            0 => (
                queues.release_after(NAME, receipt, Duration::from_millis(span_ms)),
                plain.release(receipt, span_ms),
            ),
            1 => {
                let got = queues.extend(NAME, receipt, Duration::from_millis(span_ms));
                (got, plain.extend(receipt, span_ms))
            }
            _ => (queues.nack(NAME, receipt, nack.clone()), plain.nack(receipt, &nack)),
        };
        assert_eq!(got.unwrap(), expected);
    }

    fn redrive(&mut self) {
        let only = self.some_serial().filter(|_| !self.dice.one_in(4));
        let got = match only {
            Some(serial) => self.queues().redrive(NAME, self.ids[&serial]).map(u64::from),
            None => self.queues().redrive_all(NAME),
        };
        assert_eq!(got.unwrap(), self.plain.redrive(|serial| only.is_none_or(|it| it == serial)));
    }

    fn compare_listings(&self, page: Page) {
        let id = |item: &Item| self.ids[&item.letter.serial];
        let dead = self.plain.items.iter().filter(|item| matches!(item.phase, Phase::Dead { .. }));
        let listed = dead.filter(|item| Some(id(item)) > page.parts().after);
        let listed: Vec<_> = listed.take(page.parts().count).collect();
        let letters = self.queues().dead_letters(NAME, page).unwrap();
        assert_eq!(letters.len(), listed.len());
        for (got, item) in letters.iter().zip(listed) {
            let phase = Phase::Dead { since: unix_ms(got.died_at()), reason: got.reason().into() };
            assert_eq!((got.id(), got.attempts(), &phase), (id(item), item.attempts, &item.phase));
            assert_same_message(got, item, &Calibration::default());
        }

        let expected = self.plain.stats(unix_ms(self.clock.now()));
        assert_eq!(self.queues().stats(NAME).unwrap(), expected);
    }

    /// Mostly a good one.
    fn some_receipt(&mut self) -> Option<Receipt> {
        let good: Vec<_> = self.plain.items.iter().filter_map(|item| item.receipt).collect();
        let choices = if self.dice.one_in(5) { &self.receipts } else { &good };
        self.dice.recent(choices)
    }

    fn some_serial(&mut self) -> Option<Serial> {
        let serials: Vec<_> = self.plain.items.iter().map(|item| item.letter.serial).collect();
        self.dice.recent(&serials)
    }
}
