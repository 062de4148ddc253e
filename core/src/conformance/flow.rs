//! Times of delivery, replacing, deferring, altering, and sets of queues.

use super::case::{Outcome, needs, refused};
use super::test_queue::{Case, NOTHING, TestQueue, ms, text};
use crate::ErrorKind::{Invalid, NoQueue, Unsupported};
use crate::{Message, QueueSet, Receive, Setting};

cases![
    time_of_delivery_holds_a_message_back_unless_it_has_passed,
    replacing_discards_a_waiting_message_but_no_leased_one,
    max_delay_counts_from_the_first_enqueue_of_a_run,
    deferring_spends_no_attempt,
    alter_changes_all_it_is_given_or_nothing,
    each_receipt_of_a_batch_has_its_outcome,
    set_gives_from_each_queue_by_its_weight,
    missing_feature_is_refused,
];

fn replacing(payload: &str) -> Message<'_> {
    Message::new(payload).dedupe_key("key").replace(true)
}

fn time_of_delivery_holds_a_message_back_unless_it_has_passed(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.deliver_at)?;
    q.put(Message::new("later").deliver_at(q.clock.now() + ms(500)))?;
    q.put(Message::new("past").deliver_at(q.clock.now() - ms(500)))?;
    expect!(q.take_all()?, ["past"]);
    q.pass(499);
    expect!(q.take_all()?, NOTHING);
    q.pass(1);
    expect!(q.take_all()?, ["later"]);
    Ok(())
}

fn replacing_discards_a_waiting_message_but_no_leased_one(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.replace)?;
    refused(q.put(Message::new("no key").replace(true)), Invalid, &["dedupe key"])?;
    q.put(replacing("a"))?;
    expect!(!q.put(replacing("b"))?.is_duplicate());
    let leased = q.take("b")?;
    let newest = q.put(replacing("c"))?;
    expect!(q.ack(&leased)?);
    expect!(q.put(Message::new("d").dedupe_key("key"))?.id(), newest.id());
    expect!(q.take_all()?, ["c"]);
    expect!(q.stats()?.discarded, 1);
    Ok(())
}

fn max_delay_counts_from_the_first_enqueue_of_a_run(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.replace && q.has.delays)?;
    for payload in ["a", "b", "c"] {
        expect!(q.take_all()?, NOTHING);
        q.put(replacing(payload).delay(ms(100)).max_delay(ms(240)))?;
        q.pass(80);
    }
    expect!(q.take_all()?, ["c"]);
    q.put(replacing("d").delay(ms(100)).max_delay(ms(240)))?;
    expect!(q.take_all()?, NOTHING);
    Ok(())
}

fn deferring_spends_no_attempt(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.defer)?;
    q.declare(|spec| spec.max_attempts(1))?;
    q.put("a")?;
    let lease = q.take("a")?;
    expect!(q.store.release_after(&q.name, lease.receipt(), ms(500))?);
    expect!(q.is_stale(&lease)?);
    q.pass(499);
    expect!(q.take_all()?, NOTHING);
    q.pass(1);
    expect!(q.take("a")?.attempt(), 1);
    Ok(())
}

fn alter_changes_all_it_is_given_or_nothing(q: &TestQueue<'_>) -> Outcome {
    q.declare(|spec| spec.max_attempts(3).owner("ann"))?;
    let Some(before) = q.store.spec(&q.name)? else { return needs(false) };
    let bad = [Setting::Visibility(ms(5)), Setting::MaxAttempts(Some(0))];
    refused(q.store.alter(&q.name, &bad), Invalid, &["max_attempts"])?;
    expect!(q.store.spec(&q.name)?, Some(before.clone()));
    q.store.alter(&q.name, &[Setting::Visibility(ms(5)), Setting::MaxAttempts(None)])?;
    expect!(q.store.spec(&q.name)?, Some(before.visibility(ms(5)).unlimited_attempts()));
    refused(q.store.alter(&q.other().name, &[Setting::Visibility(ms(5))]), NoQueue, &[])
}

fn each_receipt_of_a_batch_has_its_outcome(q: &TestQueue<'_>) -> Outcome {
    q.put_all(["a", "b", "c"])?;
    let [a, b, c] = [q.take("a")?, q.take("b")?, q.take("c")?];
    q.release(&b)?;
    expect!(
        q.store.ack_each(&q.name, &[&a, &b, &c, &a].map(|it| it.receipt()))?,
        [true, false, true, false]
    );
    expect!(q.take_all()?, ["b"]);
    Ok(())
}

fn set_gives_from_each_queue_by_its_weight(q: &TestQueue<'_>) -> Outcome {
    let other = q.other();
    let set = QueueSet::weighted([(&q.name, 2), (&other.name, 1)])?;
    refused(q.store.receive_any(&set, Receive::up_to(1)), NoQueue, &[&other.name])?;
    other.declare(|spec| spec)?;
    q.put_all(["own"; 6])?;
    other.put_all(["other"; 6])?;
    let mut got = Vec::new();
    for _ in 0..6 {
        got.extend(q.store.receive_any(&set, Receive::up_to(1))?);
    }
    expect!(got.iter().all(|(queue, lease)| (*queue == q.name) == (text(lease) == "own")));
    expect!((got.len(), got.iter().filter(|it| it.0 == q.name).count()), (6, 4));
    expect!(q.store.receive_any(&set, Receive::up_to(100))?.len(), 6);
    expect!(other.purge()?, 6);
    Ok(())
}

fn missing_feature_is_refused(q: &TestQueue<'_>) -> Outcome {
    if !q.has.deliver_at {
        refused(q.put(Message::new("a").deliver_at(q.clock.now())), Unsupported, &["deliver_at"])?;
    }
    if !q.has.replace {
        refused(q.put(replacing("a")), Unsupported, &[])?;
    }
    q.put("b")?;
    let lease = q.take("b")?;
    if !q.has.defer {
        refused(q.store.release_after(&q.name, lease.receipt(), ms(1)), Unsupported, &["defer"])?;
    }
    expect!(q.ack(&lease)?);
    Ok(())
}
