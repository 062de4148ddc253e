//! The calls that go straight to the engine. They keep no state, and a change waits for its own sync.

use leaseq::internal::emit_shared;
use leaseq::{Engine, Queue, Result, Stream};

use super::call::{Detail, EngineCall, QueueCall, StreamCall};
use super::reply::{Outcome, Reply};
use crate::server::memory::{Account, Delta};

/// What a named position takes in a reply, beside its name.
const POSITION_BYTES: usize = 128;

pub(super) async fn queue_call(engine: &Engine, queue: Queue, call: QueueCall) -> Result<Reply> {
    Ok(match call {
        QueueCall::Settings => Reply::QueueSpec(queue.spec().into()),
        QueueCall::Stats => Reply::QueueStats(queue.stats_async().await?.into()),
        QueueCall::Redrive(id) => Reply::Count(queue.redrive_async(id).await?.into()),
        QueueCall::RedriveAll => Reply::Count(queue.redrive_all_async().await?),
        QueueCall::Discard(id) => Reply::Count(queue.discard_async(id).await?.into()),
        QueueCall::Cancel(id) => Reply::Count(queue.cancel_async(id).await?.into()),
        QueueCall::Alter(settings) => queue.alter_async(&settings).await.map(done)?,
        QueueCall::Purge => Reply::Count(queue.purge_async().await?),
        QueueCall::Pause => queue.pause_async().await.map(done)?,
        QueueCall::Resume => queue.resume_async().await.map(done)?,
        QueueCall::Drop => Reply::Count(engine.drop_queue_async(queue.name()).await?),
    })
}

pub(super) async fn stream_call(
    engine: &Engine,
    account: &Account,
    stream: Stream,
    call: StreamCall<'_>,
) -> Outcome<Reply> {
    let full = |position| Reply::Position(position, Detail::Full);
    Ok(match call {
        StreamCall::Emit { payload, key } => {
            let delta = Delta::new(account, payload)?;
            let followers = emit_shared(&stream, key, delta.share())?;
            delta.queued_by(followers, account);
            Reply::Count(followers as u64)
        }
        StreamCall::Tip => full(stream.tip()?),
        StreamCall::Seek(time) => full(stream.position_at(time)?),
        StreamCall::Position(name) => stream.position(name)?.map_or(Reply::Nothing, full),
        StreamCall::Forget(name) => Reply::Count(stream.forget_position_async(name).await?.into()),
        StreamCall::Settings => Reply::StreamSpec(stream.spec().into()),
        StreamCall::Stats => {
            let stats = stream.stats()?;
            let bytes = stats.positions.iter().map(|it| it.name.len() + POSITION_BYTES).sum();
            account.reserve_reply(bytes)?;
            Reply::StreamStats(stats.into())
        }
        StreamCall::Drop => Reply::Count(engine.drop_stream_async(stream.name()).await?),
    })
}

pub(super) async fn engine_call(engine: &Engine, call: EngineCall<'_>) -> Result<Reply> {
    match call {
        EngineCall::DeclareQueue(spec) => engine.declare_async(*spec).await.map(done),
        EngineCall::DeclareStream(spec) => engine.declare_stream_async(*spec).await.map(done),
        EngineCall::Schedule(schedule) => engine.schedule_async(*schedule).await.map(done),
        EngineCall::Unschedule(name) => {
            Ok(Reply::Count(engine.unschedule_async(name).await?.into()))
        }
        EngineCall::Sync => engine.sync_async().await.map(done),
        EngineCall::IsClaimed([consumer, source, id]) => {
            Ok(Reply::Count(engine.is_claimed_async(consumer, source, id).await?.into()))
        }
        EngineCall::PruneClaims(age) => engine.prune_claims_async(age).await.map(Reply::Count),
    }
}

fn done<T>(_: T) -> Reply {
    Reply::Done
}
