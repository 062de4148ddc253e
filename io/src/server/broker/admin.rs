//! The calls that go straight to the engine. They keep no state, and a change waits for its own sync
//! and then leaves a line in the trail.

use leaseq::internal::emit_shared;
use leaseq::{MessageId, Queue, Result, Stream};

use super::call::{Detail, EngineCall, QueueCall, StreamCall};
use super::reply::{Outcome, Reply};
use super::rights::Scope;
use crate::server::memory::{Account, Delta};

/// What a named position takes in a reply, beside its name.
const POSITION_BYTES: usize = 128;

/// Authorizes the call itself, since the dashboard makes it too.
pub(crate) async fn queue_call(scope: Scope<'_>, queue: Queue, call: QueueCall) -> Result<Reply> {
    scope.authorize_on_queue(&queue, &call)?;
    let Scope { engine, user } = scope;
    let changed = |action, detail: &str| {
        user.record(action, queue.name(), detail);
        Reply::Done
    };
    let counted = |action, count: u64, detail: &str| {
        changed(action, &format!("{count} messages{detail}"));
        Reply::Count(count)
    };
    Ok(match call {
        QueueCall::Settings => Reply::QueueSpec(queue.spec().into()),
        QueueCall::Stats => Reply::QueueStats(queue.stats_async().await?.into()),
        QueueCall::Each(_, ids) | QueueCall::Move(_, ids) if ids.is_empty() => Reply::Count(0),
        QueueCall::Each(action, ids) => {
            counted(action.name(), action.apply(engine, &queue, &ids).await?, &among(&ids))
        }
        QueueCall::RedriveAll => counted("redrive", queue.redrive_all_async().await?, ""),
        QueueCall::Move(target, ids) => {
            let count = queue.move_to_async(&target, &ids).await? as u64;
            counted("move", count, &format!("{} to {}", among(&ids), target.name()))
        }
        QueueCall::Edit(id, payload) => {
            queue.edit_async(id, &payload).await?.map_or(Reply::Nothing, |new| {
                changed("edit", &format!("{id} is now {}", new.id()));
                Reply::Stored(new)
            })
        }
        QueueCall::Alter(settings) => queue
            .alter_async(&settings)
            .await
            .map(|()| changed("alter", &format!("{settings:?}")))?,
        QueueCall::Purge => counted("purge", queue.purge_async().await?, ""),
        QueueCall::Pause => queue.pause_async().await.map(|()| changed("pause", ""))?,
        QueueCall::Resume => queue.resume_async().await.map(|()| changed("resume", ""))?,
        QueueCall::Drop => counted("drop", engine.drop_queue_async(queue.name()).await?, ""),
    })
}

/// The ids of a call, for the trail.
fn among(ids: &[MessageId]) -> String {
    match ids {
        [first, .., last] => format!(" of the {} from {first} to {last}", ids.len()),
        _ => ids.iter().map(|id| format!(" of {id}")).collect(),
    }
}

pub(super) async fn stream_call(
    Scope { engine, user }: Scope<'_>,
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
        StreamCall::Forget(name) => {
            let had_one = stream.forget_position_async(name).await?;
            user.record("forget position", stream.name(), name);
            Reply::Count(had_one.into())
        }
        StreamCall::Settings => Reply::StreamSpec(stream.spec().into()),
        StreamCall::Stats => {
            let stats = stream.stats()?;
            let bytes = stats.positions.iter().map(|it| it.name.len() + POSITION_BYTES).sum();
            account.reserve_reply(bytes)?;
            Reply::StreamStats(stats.into())
        }
        StreamCall::Drop => {
            let count = engine.drop_stream_async(stream.name()).await?;
            user.record("drop stream", stream.name(), format_args!("{count} events"));
            Reply::Count(count)
        }
    })
}

pub(super) async fn engine_call(
    Scope { engine, user }: Scope<'_>,
    call: EngineCall<'_>,
) -> Result<Reply> {
    match call {
        EngineCall::DeclareQueue(spec) => {
            user.record("declare", engine.declare_async(*spec).await?.name(), "");
        }
        EngineCall::DeclareStream(spec) => {
            user.record("declare stream", engine.declare_stream_async(*spec).await?.name(), "");
        }
        EngineCall::Schedule(schedule) => {
            let (name, queue) = (schedule.name().to_owned(), schedule.parts().queue.clone());
            engine.schedule_async(*schedule).await?;
            user.record("schedule", &name, format_args!("for {queue}"));
        }
        EngineCall::Unschedule(name) => {
            let had_one = engine.unschedule_async(name).await?;
            had_one.then(|| user.record("unschedule", name, ""));
            return Ok(Reply::Count(had_one.into()));
        }
        EngineCall::Sync => engine.sync_async().await?,
        EngineCall::IsClaimed([consumer, source, id]) => {
            return Ok(Reply::Count(engine.is_claimed_async(consumer, source, id).await?.into()));
        }
        EngineCall::PruneClaims(age) => {
            let count = engine.prune_claims_async(age).await?;
            user.record("prune", "*", format_args!("{count} claims"));
            return Ok(Reply::Count(count));
        }
    }
    Ok(Reply::Done)
}
