//! Payloads from `Bytes::from_owner`, whose destructor calls back into whatever held them.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use leaseq::delivery::{self, Record};
use leaseq::{Bytes, Relay};

use crate::relay::envelope;
use crate::rig::{MODES, Rig};

struct Owner {
    bytes: Bytes,
    call_back: Arc<dyn Fn() + Send + Sync>,
    alive: Arc<AtomicU64>,
}

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        (self.call_back)();
        self.alive.fetch_sub(1, SeqCst);
    }
}

/// Gives `test` a maker of payloads that run `call_back` as they go. It must end, and drop them all.
fn with_owners(
    call_back: impl Fn() + Send + Sync + 'static,
    test: impl FnOnce(&dyn Fn(Bytes) -> Bytes) + Send + 'static,
) {
    let (call_back, alive) = (Arc::new(call_back), Arc::new(AtomicU64::new(0)));
    let (done, is_done) = mpsc::channel();
    thread::spawn(move || {
        test(&|bytes| {
            alive.fetch_add(1, SeqCst);
            Bytes::from_owner(Owner { bytes, call_back: call_back.clone(), alive: alive.clone() })
        });
        done.send(alive.load(SeqCst))
    });
    assert_eq!(is_done.recv_timeout(Duration::from_secs(30)), Ok(0));
}

#[test]
fn a_deltas_owner_may_call_its_stream_however_the_delta_goes() {
    type Ending = fn(&Rig);
    let endings: [Ending; 5] = [
        |rig| _ = rig.stream().emit("evicts").unwrap(),
        |rig| _ = rig.stream().append("evicts").unwrap(),
        |rig| {
            let mut step = rig.engine.transaction();
            step.append(&rig.stream(), "evicts");
            step.commit().unwrap();
        },
        |rig| _ = rig.engine.drop_stream("s").unwrap(),
        |rig| rig.engine.close().unwrap(),
    ];
    for (mode, ending) in MODES.into_iter().flat_map(|mode| endings.map(|ending| (mode, ending))) {
        let rig = Rig::new(mode);
        let (engine, stream) = (rig.engine.clone(), rig.stream());
        let call_back = move || drop((stream.emit("again"), engine.streams(), engine.sync()));
        with_owners(call_back, move |own| {
            rig.stream().emit(own("for nobody".into())).unwrap();
            let _follower = rig.stream().follow_with_capacity(0, 1).unwrap();
            assert_eq!(rig.stream().emit_keyed("key", own("x".into())).unwrap(), 1);
            ending(&rig);
        });
    }
}

#[test]
fn an_inputs_owner_may_call_its_relay_however_the_input_goes() {
    let endings: [fn(&Relay); 3] =
        [|relay| _ = relay.pump(), |relay| relay.lose_input(), |relay| relay.close()];
    for ending in endings {
        let relay = Relay::new(4).unwrap();
        let same = relay.clone();
        let call_back = move || {
            same.emit("t", "other", "again");
            drop(same.follow("t", "other", 0, 1));
        };
        with_owners(call_back, move |own| {
            let _follower = relay.follow("t", "s", 0, 2).unwrap();
            // Deltas are evicted, and then the follower overflows, and then the relay's own queue.
            for seq in 1..12 {
                relay.emit("t", "s", own("x".into()));
                relay.publish(own(envelope("t", "s", seq)), seq).unwrap();
                (seq < 5).then(|| relay.pump());
            }
            ending(&relay);
            let _holder = relay.follow("t", "held", 0, 2);
            relay.emit("t", "held", own("x".into()));
            relay.pump();
            relay.close();
        });
    }
}

#[test]
fn a_records_owner_may_call_its_delivery_queue_however_the_record_goes() {
    let (sender, mut receiver) = delivery::bounded(2).unwrap();
    let same = sender.clone();
    let call_back = move || drop(same.enqueue(Record::ephemeral("again")));
    with_owners(call_back, move |own| {
        let fill = || (0..3).for_each(|_| _ = sender.enqueue(Record::ephemeral(own("x".into()))));
        fill();
        assert!(receiver.head().unwrap().consume());
        fill();
        sender.repair(Record::control(own("reset".into()))).unwrap();
        fill();
        assert_eq!(sender.clear(), 2);
        fill();
        sender.close();
    });
}
