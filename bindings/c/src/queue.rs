//! The calls on a queue.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use leaseq::internal::{check_batch_length, span_ms};
use leaseq::{
    Enqueued, ErrorKind, Lease, Message, Nack, Queue, QueueStore, Receipt, Receive, Result,
};
use leaseq_io::AnyStore;

use crate::buffer::Buffer;
use crate::handles::Handle;
use crate::named::Named;
use crate::options::{MessageOptions, ReceiveOptions};
use crate::pointers::{Fill, FillFunction, Growing, In, Out, Text};
use crate::status::{Outcome, Status, call, failure};
use crate::values::{Bytes, PlainEnqueued, PlainReceipt, Words};

pub(crate) type QueueHandle = Handle<Named<Queue>>;

#[repr(C)]
struct PlainMessage {
    payload: Bytes,
    options: In<MessageOptions>,
}

#[repr(C)]
struct PlainLease {
    payload: Bytes,
    receipt: PlainReceipt,
    attempt: u32,
}

#[repr(C)]
struct Stats {
    size: usize,
    counts: [u64; 5],
    oldest_ready_age_ms: u64,
    is_paused: u64,
}

// SAFETY: its fields are integers.
unsafe impl Growing for Stats {}

impl Named<Queue> {
    /// For all but the owner's plain message.
    #[inline(never)]
    fn enqueue(&self, payload: &[u8], options: &In<MessageOptions>) -> Outcome<Enqueued> {
        let message = || MessageOptions::message(options, payload);
        self.directly(|queue| queue.enqueue(message()?))
            .unwrap_or_else(|| self.store.enqueue(&self.name, message()?))
    }

    #[inline(never)]
    fn receive_by_name(&self, request: &Receive, leases: &mut Vec<Lease>) -> Outcome {
        *leases = self.store.receive(&self.name, request.clone())?;
        Ok(())
    }
}

fn by_name<T>(queue: QueueHandle, call: impl FnOnce(&AnyStore, &str) -> Result<T>) -> Outcome<T> {
    queue.with(|it| call(&it.store, &it.name))
}

fn settle(
    queue: QueueHandle,
    receipt: In<PlainReceipt>,
    call: impl FnOnce(&AnyStore, &str, Receipt) -> Result<bool>,
) -> Outcome {
    let receipt = receipt.one("the receipt")?.into();
    by_name(queue, |store, name| call(store, name, receipt)).and_then(check_held)
}

#[inline]
fn check_held(was_held: bool) -> Outcome {
    match was_held {
        true => Ok(()),
        false => Err(failure(ErrorKind::StaleReceipt, "the lease is no longer held")),
    }
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_enqueue(
    queue: QueueHandle,
    payload: In<u8>,
    length: usize,
    options: In<MessageOptions>,
    enqueued: Out<PlainEnqueued>,
) -> Status {
    call(|| {
        let payload = payload.many(length, "the payload")?;
        let plain = |queue: &Queue| queue.enqueue(payload).map(|it| enqueued.set(it.into()));
        queue.with(|it| match options.is_null().then(|| it.directly(plain)) {
            Some(Some(outcome)) => outcome,
            _ => it.enqueue(payload, &options).map(|it| enqueued.set(it.into())),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_enqueue_with(
    queue: QueueHandle,
    length: usize,
    fill: Option<FillFunction>,
    context: *mut c_void,
    enqueued: Out<PlainEnqueued>,
) -> Status {
    Fill::call(fill, context, |fill| {
        queue.with(|it| {
            let direct =
                it.directly(|queue| queue.enqueue_with(length, |payload| fill.run(payload)));
            let answer = direct
                .unwrap_or_else(|| it.store.enqueue(&it.name, Message::new(&fill.aside(length)?)));
            answer.map(|it| enqueued.set(it.into()))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_enqueue_batch(
    queue: QueueHandle,
    messages: In<PlainMessage>,
    count: usize,
    enqueued: Out<PlainEnqueued>,
) -> Status {
    call(|| {
        check_batch_length(count)?;
        let message = |it: &PlainMessage| {
            MessageOptions::message(
                &it.options,
                it.payload.data.many(it.payload.length, "a payload")?,
            )
        };
        let batch = messages
            .many(count, "the messages")?
            .iter()
            .map(message)
            .collect::<Outcome<Vec<_>>>()?;
        let answers = by_name(queue, |store, name| store.enqueue_batch(name, &batch))?;
        enqueued.set_all(answers.into_iter().map(Into::into), count);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_receive(
    queue: QueueHandle,
    options: In<ReceiveOptions>,
    buffer: Handle<Buffer>,
    leases: Out<PlainLease>,
    capacity: usize,
    count: Out<usize>,
) -> Status {
    call(|| {
        let (leases, count) =
            (leases.required("the array of leases")?, count.required("the count")?);
        let request = ReceiveOptions::request(&options, capacity)?;
        let plain = |it: &Lease| PlainLease {
            payload: Bytes::of(it.payload()),
            receipt: it.receipt().into(),
            attempt: it.attempt(),
        };
        buffer.refill(|held| {
            queue.with(|it| {
                let direct =
                    it.directly(|queue| queue.receive_into(&request, &mut held.leases).map(drop));
                direct.unwrap_or_else(|| it.receive_by_name(&request, &mut held.leases))
            })?;
            count.set(held.leases.len().min(capacity));
            leases.set_all(held.leases.iter().map(plain), capacity);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_ack(queue: QueueHandle, receipt: In<PlainReceipt>) -> Status {
    call(|| {
        let receipt = receipt.one("the receipt")?.into();
        queue.with(|it| {
            let direct = it.directly(|queue| check_held(queue.ack(receipt)?));
            direct.unwrap_or_else(|| check_held(it.store.ack(&it.name, receipt)?))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_ack_batch(
    queue: QueueHandle,
    leases: In<PlainLease>,
    count: usize,
    acked: Out<usize>,
) -> Status {
    call(|| {
        check_batch_length(count)?;
        let receipts: Vec<Receipt> =
            leases.many(count, "the leases")?.iter().map(|it| (&it.receipt).into()).collect();
        by_name(queue, |store, name| store.ack_batch(name, &receipts)).map(|it| acked.set(it))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_nack(
    queue: QueueHandle,
    receipt: In<PlainReceipt>,
    delay_ms: u64,
    error: Text,
) -> Status {
    call(|| {
        let delay = Duration::from_millis(delay_ms);
        let nack = error.bytes().map_or(Nack::After(delay), |text| {
            Nack::Retry(delay, String::from_utf8_lossy(text).into())
        });
        settle(queue, receipt, |store, name, receipt| store.nack(name, receipt, nack))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_dead_letter(
    queue: QueueHandle,
    receipt: In<PlainReceipt>,
    reason: Text,
) -> Status {
    call(|| {
        let nack = Nack::DeadLetter(reason.required("the reason")?.into());
        settle(queue, receipt, |store, name, receipt| store.nack(name, receipt, nack))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_release(
    queue: QueueHandle,
    receipt: In<PlainReceipt>,
    delay_ms: u64,
) -> Status {
    call(|| {
        settle(queue, receipt, |store, name, receipt| match delay_ms {
            0 => store.release(name, receipt),
            _ => store.release_after(name, receipt, Duration::from_millis(delay_ms)),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_extend(
    queue: QueueHandle,
    receipt: In<PlainReceipt>,
    visibility_ms: u64,
) -> Status {
    let visibility = Duration::from_millis(visibility_ms);
    call(|| settle(queue, receipt, |store, name, receipt| store.extend(name, receipt, visibility)))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_queue_stats(queue: QueueHandle, stats: Out<Stats>) -> Status {
    call(|| {
        let it = by_name(queue, AnyStore::stats)?;
        let (counts, age) = (
            [it.ready, it.delayed, it.leased, it.dead, it.bytes],
            it.oldest_ready_age.map_or(0, span_ms),
        );
        stats.set_known(
            Stats { size: 0, counts, oldest_ready_age_ms: age, is_paused: it.is_paused.into() },
            "the stats",
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_cancel(queue: QueueHandle, id: Words, was_there: Out<c_int>) -> Status {
    call(|| {
        by_name(queue, |store, name| store.cancel(name, id.id())).map(|it| was_there.set(it.into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_redrive_all(queue: QueueHandle, count: Out<u64>) -> Status {
    call(|| by_name(queue, AnyStore::redrive_all).map(|it| count.set(it)))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_purge(queue: QueueHandle, count: Out<u64>) -> Status {
    call(|| by_name(queue, AnyStore::purge).map(|it| count.set(it)))
}
