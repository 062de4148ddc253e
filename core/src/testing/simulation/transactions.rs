//! Transactions and claims, on the model and on the engine.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::model::{CLAIM_PARTS, ClaimKey, Name, Part, QUEUES, Serial, Subject};
use super::plain_queue::Letter;
use super::plain_stream::Event;
use super::world::{Remark, World};
use crate::{Committed, ErrorKind, Receipt, Result};

#[derive(Debug, Default)]
struct Planned {
    acks: Vec<(Name, Receipt)>,
    puts: Vec<(Name, Rc<Letter>)>,
    appends: Vec<(Name, Event)>,
    positions: Vec<(Name, (Name, u64))>,
    claims: Vec<ClaimKey>,
}

impl World {
    pub(super) fn transact(&mut self) -> Result<()> {
        let (planned, before) = (self.planned(), self.model.clone());
        self.note(format_args!("transaction {planned:?}"));
        let (faults, firsts) = self.apply(&planned);
        let got = self.commit(&planned);
        if !faults.is_empty() {
            self.model = before;
            self.remarks.clear();
            let error = got.expect_err(&format!("it should fail as one of {faults:?}"));
            if error.kind() == ErrorKind::AlreadyClaimed {
                // Which of several it names is its own choice.
                let made = planned.claims.iter().filter(|it| self.model.claims.contains_key(*it));
                if let [&claim] = made.collect::<Vec<_>>()[..] {
                    self.remarks.push(Remark::Shows((Subject::Claims, Part::ClaimKey(claim))));
                }
            }
            return if faults.contains(&error.kind()) { Ok(()) } else { Err(error) };
        }
        let Committed { enqueued, appended } = got?;
        assert_eq!((enqueued.len(), appended.len()), (planned.puts.len(), planned.appends.len()));
        for (got, (name, letter)) in enqueued.into_iter().zip(&planned.puts) {
            self.check_answer(name, got, letter, firsts[&letter.serial]);
        }
        for (got, (name, event)) in appended.into_iter().zip(&planned.appends) {
            assert_eq!(self.model.streams[name].events[got.seq() as usize - 1], *event);
            self.positions.learn(event.serial, got);
        }
        Ok(())
    }

    pub(super) fn prune(&mut self, age_ms: u64) -> Result<()> {
        self.note(format_args!("prune claims older than {age_ms} ms"));
        let (now, count) = (self.model.now, self.model.claims.len());
        Rc::make_mut(&mut self.model.claims).retain(|_, made_at| now - *made_at <= age_ms);
        let got = self.engine().prune_claims(Duration::from_millis(age_ms))?;
        assert_eq!(got, (count - self.model.claims.len()) as u64);
        Ok(())
    }

    pub(super) fn ask_for_a_claim(&mut self) -> Result<()> {
        let claim @ [consumer, source, id] = self.claim();
        let is_made = self.model.claims.contains_key(&claim);
        self.remarks
            .extend(is_made.then_some(Remark::Shows((Subject::Claims, Part::ClaimKey(claim)))));
        assert_eq!(self.engine().is_claimed(consumer, source, id)?, is_made, "{claim:?}");
        Ok(())
    }

    fn claim(&mut self) -> ClaimKey {
        [(); 3].map(|()| self.dice.pick(&CLAIM_PARTS))
    }

    fn planned(&mut self) -> Planned {
        let mut planned = Planned::default();
        for _ in 0..=self.dice.below(6) {
            match (self.dice.below(10), self.any_queue(), self.any_stream()) {
                (0..3, Some(name), _) if planned.acks.iter().all(|ack| ack.0 != name) => {
                    let count = 1 + self.dice.below(2);
                    let receipts = self.some_receipts(name, count).into_iter();
                    planned.acks.extend(receipts.map(|receipt| (name, receipt)));
                }
                (3..7, Some(name), _) => planned.puts.push((name, self.letter_for(name))),
                (7, _, Some(name)) => planned.appends.push((name, self.dice.event(self.model.now))),
                (8, _, Some(name)) => planned.positions.push((name, self.some_position(name))),
                (9, _, _) => planned.claims.push(self.claim()),
                _ => {}
            }
        }
        planned
    }

    /// Often one with the key of the newest window.
    fn letter_for(&mut self, name: Name) -> Rc<Letter> {
        let mut letter = self.dice.letters(1).remove(0);
        let newest = self.model.queues[name].windows.iter().max_by_key(|window| window.serial);
        if let Some(window) = newest.filter(|_| self.dice.one_in(2)) {
            Rc::get_mut(&mut letter).unwrap().key = Some(window.key);
        }
        letter
    }

    /// Changes the model. Returns the reasons to refuse, and the message that each enqueue stands for.
    fn apply(&mut self, planned: &Planned) -> (Vec<ErrorKind>, BTreeMap<Serial, Serial>) {
        let (mut faults, mut firsts) = (Vec::new(), BTreeMap::new());
        for name in QUEUES {
            let acks: Vec<_> = planned.acks.iter().filter(|ack| ack.0 == name).collect();
            let puts = planned.puts.iter().filter(|put| put.0 == name);
            let letters: Vec<_> = puts.map(|put| put.1.clone()).collect();
            if acks.is_empty() && letters.is_empty() {
                continue;
            }
            let (size, hidden_from) = (self.model.queues[name].size(), self.model.hidden_from);
            let plain = self.model.queue(name);
            let mut relied_on: Vec<_> = acks.iter().filter_map(|ack| plain.ack(ack.1)).collect();
            faults.extend((relied_on.len() < acks.len()).then_some(ErrorKind::StaleReceipt));
            match plain.enqueue(&letters, size, hidden_from) {
                Ok(answers) => {
                    firsts.extend(letters.iter().map(|it| it.serial).zip(answers.iter().copied()));
                    relied_on.extend(answers);
                }
                Err(fault) => faults.push(fault),
            }
            let places = relied_on.into_iter().map(|it| (Subject::Queue(name), Part::Message(it)));
            self.remarks.extend(places.map(Remark::ReliesOn));
        }
        for (name, event) in &planned.appends {
            self.model.stream(name).append(std::slice::from_ref(event));
        }
        let last_of_each = planned.positions.iter().map(|&(name, (by, seq))| ((name, by), seq));
        for ((name, by), seq) in last_of_each.collect::<BTreeMap<_, _>>() {
            let stored = self.model.stream(name).positions.insert(by, seq);
            faults.extend((stored >= Some(seq)).then_some(ErrorKind::StalePosition));
        }
        for (index, claim) in planned.claims.iter().enumerate() {
            if Rc::make_mut(&mut self.model.claims).insert(*claim, self.model.now).is_some() {
                let is_twice = planned.claims[..index].contains(claim);
                faults.push(if is_twice { ErrorKind::Invalid } else { ErrorKind::AlreadyClaimed });
            }
        }
        (faults, firsts)
    }

    fn commit(&self, planned: &Planned) -> Result<Committed> {
        let mut step = self.engine().transaction();
        planned
            .puts
            .iter()
            .for_each(|(name, it)| _ = step.enqueue(&self.queue(name), it.message()));
        planned.acks.iter().for_each(|(name, receipt)| _ = step.ack(&self.queue(name), *receipt));
        for (name, event) in &planned.appends {
            step.append(&self.stream(name), event.to_new());
        }
        for &(name, (by, seq)) in &planned.positions {
            step.commit_position(&self.stream(name), by, seq);
        }
        planned
            .claims
            .iter()
            .for_each(|[consumer, source, id]| _ = step.claim(consumer, source, id));
        if self.is_hasty { step.commit_unawaited() } else { step.commit() }
    }
}
