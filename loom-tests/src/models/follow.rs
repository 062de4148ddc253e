//! A live follower of a stream, against appends, deltas and counts. The events themselves are left out:
//! a follower that is let through to one reads it from the log.

use std::sync::Arc;

use super::{check, spawn};
use crate::delivery::Record;
use crate::follow::audience::Audience;
use crate::follow::seat::{Seat, Turn};
use crate::follow::tip::Tip;
use crate::shim::Ordering::SeqCst;
use crate::sync::wait;

struct Stream {
    tip: Tip,
    audience: Audience,
}

impl Stream {
    fn followed(capacity: usize) -> (Arc<Self>, Arc<Seat>) {
        let stream = Arc::new(Self { tip: Tip::new(), audience: Audience::new() });
        let (seat, _) = stream.audience.admit(capacity, &stream.tip);
        (stream, seat)
    }

    fn show(&self, seq: u64) {
        self.tip.raise(seq);
        self.tip.news.notify_all();
    }

    fn emit(&self) -> usize {
        self.audience.send(&Record::ephemeral("x"), &self.tip)
    }

    fn receive(&self, seat: &Seat) -> Turn {
        wait::until(&self.tip.news, None, || seat.has_news(&self.tip).then_some(()));
        seat.take(&self.tip, &self.audience.losses)
    }
}

#[test]
fn sleeping_follower_gets_a_delta_between_its_two_events() {
    check(3, || {
        let (stream, seat) = Stream::followed(3);
        let same = stream.clone();
        let producer = spawn(move || {
            same.show(1);
            assert_eq!(same.emit(), 1);
            same.show(2);
        });
        let turns = [(); 3].map(|()| stream.receive(&seat));
        assert_eq!(turns, [Turn::Event, Turn::Delta("x".into()), Turn::Event]);
        producer.join().unwrap();
    });
}

#[test]
fn completions_in_either_order_leave_the_later_tip() {
    check(2, || {
        let (stream, seat) = Stream::followed(2);
        let leaders = [1, 2].map(|seq| {
            let same = stream.clone();
            spawn(move || same.show(seq))
        });
        assert_eq!([(); 2].map(|()| stream.receive(&seat)), [Turn::Event, Turn::Event]);
        leaders.into_iter().for_each(|leader| leader.join().unwrap());
        assert_eq!(stream.tip.get(), 2);
    });
}

#[test]
fn overflow_counts_once_whoever_finds_it() {
    check(3, || {
        let (stream, seat) = Stream::followed(1);
        let same = stream.clone();
        let emitter = spawn(move || same.emit());
        stream.show(2);
        assert_eq!(stream.receive(&seat), Turn::Reset { tip: 2 });
        let takers = emitter.join().unwrap() as u64;
        let losses = &stream.audience.losses;
        assert_eq!(stream.audience.count(&stream.tip), 0);
        assert_eq!((losses.resets.load(SeqCst), losses.evictions.load(SeqCst)), (1, takers));
    });
}
