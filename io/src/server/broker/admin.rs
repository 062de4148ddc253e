//! The calls that go straight to the engine or the store. They keep no state, and a change waits for its own sync
//! and then leaves a line in the trail.

use leaseq::internal::emit_shared;
use leaseq::{MessageId, Result, Stream};

use super::call::{Detail, EngineCall, QueueCall, StreamCall};
use super::reply::{Outcome, Reply};
use super::rights::Scope;
use crate::served::ServedQueue;
use crate::server::memory::{Account, Delta};

/// What a named position takes in a reply, beside its name.
const POSITION_BYTES: usize = 128;

/// Authorizes the call itself, since the dashboard makes it too.
pub(crate) async fn queue_call(
    scope: Scope<'_>,
    queue: ServedQueue,
    call: QueueCall,
) -> Result<Reply> {
    scope.authorize_on_queue(&queue, &call)?;
    let outcome = run_on_queue(scope, &queue, call).await;
    if let Some(error) = outcome.as_ref().err().filter(|error| error.is_outcome_unknown()) {
        scope.user.record("unfinished change", queue.name(), error);
    }
    outcome
}

async fn run_on_queue(scope: Scope<'_>, queue: &ServedQueue, call: QueueCall) -> Result<Reply> {
    let (Scope { served, user }, store, name) = (scope, scope.served.store(), queue.name());
    let changed = |action, detail: &str| {
        user.record(action, name, detail);
        Reply::Done
    };
    let counted = |action, count: u64, detail: &str| {
        changed(action, &format!("{count} messages{detail}"));
        Reply::Count(count)
    };
    Ok(match call {
        QueueCall::Settings => Reply::QueueSpec(queue.spec().await?.into()),
        QueueCall::Stats => Reply::QueueStats(queue.stats().await?.into()),
        QueueCall::Each(_, ids) | QueueCall::Move(_, ids) if ids.is_empty() => Reply::Count(0),
        QueueCall::Each(action, ids) => {
            let count = match queue {
                ServedQueue::Engine(queue) => {
                    action.apply(served.engine_for("queues")?, queue, &ids).await?
                }
                ServedQueue::Store(_) => action.apply_in(store, name, &ids).await?,
            };
            counted(action.name(), count, &among(&ids))
        }
        QueueCall::RedriveAll => counted("redrive", store.redrive_all(name).await?, ""),
        QueueCall::Move(target, ids) => {
            let count =
                queue.engine_for("moves")?.move_to_async(target.engine_for("moves")?, &ids).await?
                    as u64;
            counted("move", count, &format!("{} to {}", among(&ids), target.name()))
        }
        QueueCall::Edit(id, payload) => queue
            .engine_for("edits")?
            .edit_async(id, &payload)
            .await?
            .map_or(Reply::Nothing, |new| {
                changed("edit", &format!("{id} is now {}", new.id()));
                Reply::Stored(new)
            }),
        QueueCall::Alter(settings) => store
            .alter(name, &settings)
            .await
            .map(|()| changed("alter", &format!("{settings:?}")))?,
        QueueCall::Purge => counted("purge", store.purge(name).await?, ""),
        QueueCall::Pause => store.pause(name).await.map(|()| changed("pause", ""))?,
        QueueCall::Resume => store.resume(name).await.map(|()| changed("resume", ""))?,
        QueueCall::Drop => counted(
            "drop",
            served.engine_for("way to drop a queue")?.drop_queue_async(name).await?,
            "",
        ),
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
    Scope { served, user }: Scope<'_>,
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
            let count = served.engine_for("streams")?.drop_stream_async(stream.name()).await?;
            user.record("drop stream", stream.name(), format_args!("{count} events"));
            Reply::Count(count)
        }
    })
}

pub(super) async fn engine_call(scope: Scope<'_>, call: EngineCall<'_>) -> Result<Reply> {
    let (Scope { served, user }, store) = (scope, scope.served.store());
    match call {
        EngineCall::DeclareQueue(spec) => {
            let name = spec.name().to_owned();
            store.declare(*spec).await?;
            user.record("declare", &name, "");
        }
        EngineCall::DeclareStream(spec) => {
            user.record(
                "declare stream",
                served.engine_for("streams")?.declare_stream_async(*spec).await?.name(),
                "",
            );
        }
        EngineCall::Schedule(schedule) => {
            let (name, queue) = (schedule.name().to_owned(), schedule.parts().queue.clone());
            scope.authorize_schedule(&name).await?;
            store.schedule(*schedule).await?;
            user.record("schedule", &name, format_args!("for {queue}"));
        }
        EngineCall::Unschedule(name) => {
            let had_one = scope.authorize_schedule(name).await? && store.unschedule(name).await?;
            had_one.then(|| user.record("unschedule", name, ""));
            return Ok(Reply::Count(had_one.into()));
        }
        // A store confirms nothing that is not durable.
        EngineCall::Sync => {
            if let Some(engine) = served.engine() {
                engine.sync_async().await?
            }
        }
        EngineCall::IsClaimed([consumer, source, id]) => {
            return Ok(Reply::Count(
                served.engine_for("claims")?.is_claimed_async(consumer, source, id).await?.into(),
            ));
        }
        EngineCall::PruneClaims(age) => {
            let count = served.engine_for("claims")?.prune_claims_async(age).await?;
            user.record("prune", "*", format_args!("{count} claims"));
            return Ok(Reply::Count(count));
        }
    }
    Ok(Reply::Done)
}
