//! The `disruptor` crate: one producer, and a consumer that polls.

use std::time::{Duration, Instant};

use anyhow::Result;
use disruptor::{BusySpin, Producer};

use crate::paced::{self, Layout};
use crate::{PAYLOAD_BYTES, check, payload};

pub(crate) fn latencies(time: Duration) -> Result<Vec<Duration>> {
    let builder = disruptor::build_single_producer(1 << 14, || [1; PAYLOAD_BYTES], BusySpin);
    let (mut poller, builder) = builder.new_event_poller();
    let mut producer = builder.build();
    let send = |number| {
        producer.publish(|slot| *slot = payload(number));
        Ok(())
    };
    paced::latencies(Layout::Apart, time, send, |number| {
        let Ok(mut events) = poller.take(1) else { return Ok(None) };
        let arrival = Instant::now();
        (&mut events).try_for_each(|event| check(number, event)).map(|()| Some(arrival))
    })
}
