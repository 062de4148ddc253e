//! Finding and cancelling one message.

use super::case::{Outcome, needs, refused};
use super::test_queue::{Case, NOTHING, TestQueue, text};
use crate::ErrorKind::Unsupported;
use crate::MessageState::{Dead, Delayed, Leased, Ready};
use crate::{Message, Page};

cases![
    message_is_found_and_cancelled_in_any_state,
    cancelling_frees_a_group_and_a_key,
    peek_lists_the_living_in_pages_and_discard_spares_the_leased,
    pause_stops_deliveries_and_outlasts_a_declaration,
    missing_feature_is_refused
];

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

fn cancelling_frees_a_group_and_a_key(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.find && q.has.groups && q.has.dedupe)?;
    let answers =
        q.put_all(["a", "b", "c", "d"].map(|it| Message::new(it).group("g").dedupe_key(it)))?;
    expect!(q.store.cancel(&q.name, answers[0].id())?);
    q.take("b")?;
    expect!((q.store.cancel(&q.name, answers[2].id())?, q.take_all()?.len()), (true, 0));
    expect!(q.store.cancel(&q.name, answers[1].id())?);
    expect!(!q.put(Message::new("b again").dedupe_key("b"))?.is_duplicate());
    expect!(q.take_all()?, ["d", "b again"]);
    Ok(())
}

fn peek_lists_the_living_in_pages_and_discard_spares_the_leased(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.operate)?;
    let ids: Vec<_> = q.put_all(["dead", "leased", "a", "b"])?.iter().map(|it| it.id()).collect();
    q.give_up(&q.take("dead")?, "why")?;
    q.take("leased")?;
    let peek =
        |page| q.store.peek(&q.name, page).map(|all| Vec::from_iter(all.iter().map(|it| text(it))));
    expect!(peek(Page::first(2))?, ["leased", "a"]);
    expect!(peek(Page::first(2).after(ids[2]))?, ["b"]);
    for (index, is_removed) in [(0, true), (1, false), (2, true), (2, false)] {
        expect!(q.store.discard(&q.name, ids[index])?, is_removed);
    }
    expect!(q.take_all()?, ["b"]);
    let names = q.store.queue_names()?;
    expect!(names.contains(&q.name) && names.is_sorted());
    Ok(())
}

fn pause_stops_deliveries_and_outlasts_a_declaration(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.operate)?;
    q.store.pause(&q.name)?;
    q.put("a")?;
    q.declare(|spec| spec.max_attempts(2))?;
    expect!(q.take_all()?, NOTHING);
    expect!(q.stats()?.is_paused);
    q.store.resume(&q.name)?;
    expect!(q.take_all()?, ["a"]);
    Ok(())
}

fn missing_feature_is_refused(q: &TestQueue<'_>) -> Outcome {
    let id = q.put("a")?.id();
    if !q.has.operate {
        refused(q.store.pause(&q.name), Unsupported, &["operate"])?;
        refused(q.store.discard(&q.name, id), Unsupported, &["operate"])?;
    }
    if !q.has.find {
        refused(q.store.find(&q.name, id), Unsupported, &["find"])?;
        refused(q.store.cancel(&q.name, id), Unsupported, &["find"])?;
    }
    expect!(q.take_all()?, ["a"]);
    Ok(())
}
