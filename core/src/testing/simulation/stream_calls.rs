//! The calls on a stream, each made on the model and on the engine.

use super::model::{FOLLOWERS, Name, Subject};
use super::plain_stream::{Event, PlainStream};
use super::world::{Remark, World};
use crate::{ErrorKind, Result, StreamPosition, Update};

impl World {
    pub(super) fn any_stream(&mut self) -> Option<Name> {
        let name = self.dice.pick(&["s", "s", "t"]);
        self.model.streams.contains_key(name).then_some(name)
    }

    pub(super) fn declare_stream(&mut self, name: Name) -> Result<()> {
        let spec = self.dice.stream_spec(name);
        self.note(format_args!("declare {spec:?}"));
        let settings = spec.settings().clone();
        self.model.streams.entry(name).or_insert_with(|| PlainStream::new(settings.clone()).into());
        self.model.stream(name).settings = settings;
        assert_eq!(self.engine().declare_stream(spec.clone())?.spec(), spec);
        Ok(())
    }

    pub(super) fn drop_stream(&mut self, name: Name) -> Result<()> {
        self.note(format_args!("drop {name}"));
        let plain = self.model.streams.remove(name).unwrap();
        self.followers.remove(name);
        self.remarks.push(Remark::Restates(Subject::Stream(name)));
        assert_eq!(self.engine().drop_stream(name)?, (plain.events.len() - plain.floor) as u64);
        Ok(())
    }

    pub(super) fn append(&mut self, name: Name) -> Result<()> {
        let events: Vec<Event> =
            (0..=self.dice.below(3)).map(|_| self.dice.event(self.model.now)).collect();
        self.note(format_args!("append {name}: {} from {}", events.len(), events[0].serial));
        self.model.stream(name).append(&events);
        let new: Vec<_> = events.iter().map(Event::to_new).collect();
        let last = match &events[..] {
            _ if self.is_hasty => self.stream(name).append_unawaited(&new),
            [Event { serial, payload, .. }] if serial.is_multiple_of(2) => {
                self.stream(name).append_with(payload.len(), |place| {
                    place.copy_from_slice(payload);
                    Ok(())
                })
            }
            [event] => self.stream(name).append(event.to_new()),
            _ => self.stream(name).append_batch(new),
        }?;
        assert_eq!(last.seq(), self.model.streams[name].events.len() as u64);
        self.positions.learn(events.last().unwrap().serial, last);
        Ok(())
    }

    /// A follower, and a sequence that readers have been shown.
    pub(super) fn some_position(&mut self, name: Name) -> (Name, u64) {
        let tip = self.model.streams[name].visible(self.model.hidden_from).len();
        (self.dice.pick(&FOLLOWERS), tip.saturating_sub(self.dice.below(4)) as u64)
    }

    pub(super) fn commit_or_forget(&mut self, name: Name) -> Result<()> {
        let ((by, seq), is_forgotten) = (self.some_position(name), self.dice.one_in(5));
        self.note(format_args!("forget ({is_forgotten}) or commit {name} {by} at {seq}"));
        let (stream, plain) = (self.stream(name), self.model.stream(name));
        if is_forgotten {
            assert_eq!(plain.positions.remove(by).is_some(), stream.forget_position(by)?);
            return Ok(());
        }
        plain.positions.insert(by, seq);
        stream.commit_position(by, seq)
    }

    /// Takes some updates from the stream's follower, which has stalled through all since its last turn.
    pub(super) fn follow(&mut self, name: Name) -> Result<()> {
        self.note(format_args!("follow {name}"));
        let (mut follower, is_new) = match self.followers.remove(name) {
            Some(follower) => (follower, false),
            None => {
                let capacity = self.dice.pick(&[1, 4, 1024]);
                (self.stream(name).follow_with_capacity(StreamPosition::OLDEST, capacity)?, true)
            }
        };
        let plain = &self.model.streams[name];
        let visible = plain.visible(self.model.hidden_from);
        assert!(!is_new || follower.position().seq() == plain.floor as u64);
        for _ in 0..=self.dice.below(12) {
            let had = follower.position().seq() as usize;
            match follower.try_receive() {
                Ok(Some(Update::Event(event))) => {
                    assert_eq!(event.seq(), had as u64 + 1);
                    assert_eq!(event.payload(), &*visible[had].payload);
                }
                Ok(Some(Update::Tip(seq) | Update::Reset { delivered: seq, .. })) => {
                    assert_eq!(seq, had as u64);
                }
                Ok(other) => assert_eq!((other, had), (None, visible.len())),
                Err(error) if error.kind() == ErrorKind::Trimmed && had < plain.floor => {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
        self.followers.insert(name, follower);
        Ok(())
    }

    /// Reads on from a position that was once given out, and may since have been taken back.
    pub(super) fn resume(&mut self, name: Name) -> Result<()> {
        let Some(position) = self.dice.recent(&self.positions.in_order) else { return Ok(()) };
        self.note(format_args!("resume {name} after {position}"));
        let (plain, seq) = (&self.model.streams[name], position.seq() as usize);
        let got = self.stream(name).read(position, usize::MAX);
        let got = got.map(|events| events.len()).map_err(|error| error.kind());
        let known =
            plain.events.get(seq - 1).and_then(|it| self.positions.by_serial.get(&it.serial));
        if seq < plain.floor {
            assert!(matches!(got, Err(ErrorKind::Trimmed | ErrorKind::StalePosition)), "{got:?}");
        } else if seq > plain.floor {
            let rest = (known == Some(&position)).then(|| plain.events.len() - seq);
            assert_eq!(got, rest.ok_or(ErrorKind::StalePosition));
        }
        self.compare_stream(name)
    }
}
