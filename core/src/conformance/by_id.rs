//! Finding and cancelling one message.

use super::case::{Outcome, needs, refused};
use super::test_queue::{Case, TestQueue, text};
use crate::ErrorKind::Unsupported;
use crate::MessageState::{Dead, Delayed, Leased, Ready};

cases![message_is_found_and_cancelled_in_any_state, missing_feature_is_refused];

fn message_is_found_and_cancelled_in_any_state(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.find)?;
    let payloads = ["dead", "delayed", "leased", "ready"];
    let answers = q.put_all(payloads)?;
    q.give_up(&q.take("dead")?, "why")?;
    q.retry(&q.take("delayed")?, 1000)?;
    let leased = q.take("leased")?;
    for (payload, id) in payloads.into_iter().zip(answers.iter().map(|answer| answer.id())) {
        let found = q.store.find(&q.name, id)?;
        let state = found.as_ref().map(|found| match found.state() {
            Dead { reason, .. } if reason == "why" => "dead",
            Dead { .. } => "dead for another reason",
            Delayed { .. } => "delayed",
            Leased { .. } => "leased",
            Ready => "ready",
        });
        expect!((state, found.as_deref().map(text)), (Some(payload), Some(payload.to_owned())));
        expect!((q.store.cancel(&q.name, id)?, q.store.cancel(&q.name, id)?), (true, false));
        expect!(q.store.find(&q.name, id)?.is_none());
    }
    expect!(q.is_stale(&leased)?);
    expect!((q.ready_delayed_leased_dead()?, q.stats()?.discarded), ([0; 4], 4));
    Ok(())
}

fn missing_feature_is_refused(q: &TestQueue<'_>) -> Outcome {
    let id = q.put("a")?.id();
    if !q.has.find {
        refused(q.store.find(&q.name, id), Unsupported, &["find"])?;
        refused(q.store.cancel(&q.name, id), Unsupported, &["find"])?;
    }
    expect!(q.take_all()?, ["a"]);
    Ok(())
}
