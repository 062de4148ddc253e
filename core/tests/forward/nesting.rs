//! Listeners, sinks and log subscribers that call back in.

use std::sync::{Arc, OnceLock, Weak};

use leaseq::forward::{Outbox, Sent, Sink};
use leaseq::{Message, QueueSpec};
use tracing::{Event, Metadata, Subscriber, span};

use crate::rig::Fate::Fail;
use crate::rig::{Rig, SECOND};

/// An outbox for code that is made before it.
#[derive(Clone, Default)]
struct Later(Arc<OnceLock<Weak<Outbox>>>);

impl Later {
    fn set(&self, outbox: Outbox) -> Arc<Outbox> {
        let outbox = Arc::new(outbox);
        self.0.set(Arc::downgrade(&outbox)).unwrap();
        outbox
    }

    fn get(&self) -> Arc<Outbox> {
        self.0.get().unwrap().upgrade().unwrap()
    }
}

#[test]
fn listener_is_not_told_of_its_own_failed_send() {
    let (mut rig, later) = (Rig::new(), Later::default());
    rig.engine.declare(QueueSpec::new("a").max_bytes(1)).unwrap();
    let alerts = later.clone();
    rig.options = rig.options.on_report(move |_| drop(alerts.get().send("alert")));
    let outbox = later.set(rig.outbox());
    rig.sinks[0].set_down(true);
    outbox.send("1").unwrap_err();
    assert_eq!(outbox.stats().unwrap().not_kept, 2);
}

#[test]
fn sink_may_call_process() {
    let (rig, later) = (Rig::new(), Later::default());
    let (own, sink) = (later.clone(), rig.sinks[0].clone());
    let flushing = move |message: &Message<'_>| {
        own.get().process().unwrap();
        sink.send(message)
    };
    let outbox = later.set(Outbox::open_with(&rig.engine, "a", flushing, &rig.options).unwrap());
    rig.sinks[0].will(&[Fail]);
    outbox.send("1").unwrap();
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["1"]);
}

/// Sends a message for each warning of the outbox.
struct Shipper(Outbox);

impl Subscriber for Shipper {
    fn event(&self, _: &Event<'_>) {
        self.0.send("log").unwrap();
    }

    fn enabled(&self, about: &Metadata<'_>) -> bool {
        about.target().starts_with("leaseq::forward") && *about.level() == tracing::Level::WARN
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn log_may_be_shipped_through_the_outbox() {
    let rig = Rig::new();
    let outbox = rig.outbox();
    rig.sinks[0].will(&[Fail]);
    // While there is only one, `tracing` asks the first thread to reach a call site on behalf of all.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let sent = tracing::subscriber::with_default(Shipper(outbox.clone()), || outbox.send("1"));
    assert_eq!(sent.unwrap(), Sent::Deferred);
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["1", "log"]);
}
