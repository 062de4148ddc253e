//! Collecting a transaction, and committing it.

use leaseq::Error;
use leaseq_io::AnyTransaction;
use try_lock::TryLock;

use crate::engine::Opened;
use crate::handles::{Handle, Object, alone};
use crate::named::Named;
use crate::options::{EventOptions, MessageOptions};
use crate::pointers::{In, Out, Text};
use crate::queue::QueueHandle;
use crate::status::{Outcome, Status, call, invalid};
use crate::stream::StreamHandle;
use crate::values::{PlainReceipt, Words};

type Steps = AnyTransaction<'static>;

struct Transaction {
    engine: Handle<Opened>,
    /// The error of a step takes their place, so that a caller who has ignored it cannot commit the rest. `None` once
    /// the handle has ended.
    steps: TryLock<Option<Result<Steps, Error>>>,
}

impl Object for Transaction {
    const NAME: &str = "transaction";
}

impl Transaction {
    /// The name of a queue or a stream of its own engine.
    fn name<T>(&self, subject: Handle<Named<T>>) -> Outcome<String>
    where
        Named<T>: Object,
    {
        subject.with(|it| match it.engine == self.engine {
            true => Ok(it.name.clone()),
            false => Err(invalid(format!(
                "{:?} belongs to another engine than the transaction",
                it.name
            ))),
        })
    }

    fn end(&self) -> Outcome<Result<Steps, Error>> {
        alone(&self.steps, Self::NAME)?.take().ok_or_else(Handle::<Self>::freed)
    }
}

fn add(
    transaction: Handle<Transaction>,
    step: impl for<'a> FnOnce(&Transaction, &'a mut Steps) -> Outcome<&'a mut Steps>,
) -> Status {
    call(|| {
        transaction.with(|it| {
            let mut steps = alone(&it.steps, Transaction::NAME)?;
            let steps = steps.as_mut().ok_or_else(Handle::<Transaction>::freed)?;
            let outcome = step(it, steps.as_mut().map_err(|error| error.clone())?).map(drop);
            if let Err(error) = &outcome {
                *steps = Err(error.clone());
            }
            outcome
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_begin(
    engine: Handle<Opened>,
    transaction: Out<Handle<Transaction>>,
) -> Status {
    call(|| {
        let steps = TryLock::new(Some(Ok(engine.with(|it| Ok(it.store.transaction()))?)));
        transaction
            .required("the place for the transaction")?
            .set(Handle::new(Transaction { engine, steps }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_transaction_ack(
    transaction: Handle<Transaction>,
    queue: QueueHandle,
    receipt: In<PlainReceipt>,
) -> Status {
    add(
        transaction,
        |it, steps| Ok(steps.ack(&it.name(queue)?, receipt.one("the receipt")?.into())),
    )
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_transaction_enqueue(
    transaction: Handle<Transaction>,
    queue: QueueHandle,
    payload: In<u8>,
    length: usize,
    options: In<MessageOptions>,
) -> Status {
    add(transaction, |it, steps| {
        let message = MessageOptions::message(&options, payload.many(length, "the payload")?)?;
        Ok(steps.enqueue(&it.name(queue)?, message.into_owned()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_transaction_append(
    transaction: Handle<Transaction>,
    stream: StreamHandle,
    payload: In<u8>,
    length: usize,
    options: In<EventOptions>,
) -> Status {
    add(transaction, |it, steps| {
        Ok(steps.append(
            &it.name(stream)?,
            options.options()?.event(payload.many(length, "the payload")?)?,
        ))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_transaction_commit_position(
    transaction: Handle<Transaction>,
    stream: StreamHandle,
    name: Text,
    position: Words,
) -> Status {
    add(transaction, |it, steps| {
        Ok(steps.commit_position(
            &it.name(stream)?,
            name.required("the name")?,
            position.position(),
        ))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_transaction_claim(
    transaction: Handle<Transaction>,
    consumer: Text,
    source: Text,
    id: Text,
) -> Status {
    add(transaction, |_, steps| {
        Ok(steps.claim(
            consumer.required("the consumer")?,
            source.required("the source")?,
            id.required("the id")?,
        ))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_commit(transaction: Handle<Transaction>) -> Status {
    call(|| transaction.free(Transaction::end)??.commit().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_rollback(transaction: Handle<Transaction>) -> Status {
    call(|| transaction.free(Transaction::end).map(drop))
}
