//! Tenants that take turns, and limits on leases and rates.

use super::case::{Outcome, needs, refused};
use super::test_queue::{Case, LEASE_MS, NOTHING, TestQueue, ms};
use crate::ErrorKind::{Invalid, Unsupported};
use crate::Message;

cases![
    tenants_take_turns_within_a_priority,
    each_tenant_has_its_own_groups,
    tenant_at_its_limit_hides_nobody,
    lapsed_lease_frees_its_place_and_cannot_take_it_back,
    rate_gives_one_burst_and_then_spreads_deliveries,
    each_tenant_has_its_own_rate,
    bad_limit_is_named_and_changes_nothing,
    missing_feature_is_refused,
];

/// Each payload's first letter is its tenant.
fn put(q: &TestQueue<'_>, payloads: &[&str]) -> Outcome {
    q.put_all(payloads.iter().map(|payload| Message::new(payload).tenant(&payload[..1])))?;
    Ok(())
}

fn tenants_take_turns_within_a_priority(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.tenants && q.has.priorities)?;
    put(q, &["a1", "a2", "a3", "a4", "b1", "b2", "c1"])?;
    q.put(Message::new("urgent").tenant("b").priority(1))?;
    expect!(q.take("urgent")?.tenant(), Some("b"));
    expect!(q.take_all()?, ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]);
    let stats = q.stats()?;
    let largest: Vec<_> =
        stats.largest_tenants.iter().map(|it| (&*it.name, it.messages, it.leased)).collect();
    expect!((stats.tenants, largest), (3, vec![("a", 4, 4), ("b", 3, 3), ("c", 1, 1)]));
    Ok(())
}

fn each_tenant_has_its_own_groups(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.tenants && q.has.groups)?;
    q.put_all(
        ["a1", "a2", "b1"].map(|payload| Message::new(payload).tenant(&payload[..1]).group("g")),
    )?;
    expect!(q.take_all()?, ["a1", "b1"]);
    Ok(())
}

fn tenant_at_its_limit_hides_nobody(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.tenants && q.has.limits)?;
    q.declare(|spec| spec.max_leased_per_tenant(1))?;
    put(q, &["a1", "a2", "a3"])?;
    let first = q.take("a1")?;
    put(q, &["b1"])?;
    expect!(q.take_all()?, ["b1"]);
    let stats = q.stats()?;
    expect!((stats.ready, stats.held_back), (2, 2));
    expect!(stats.largest_tenants.first().is_some_and(|tenant| tenant.is_at_limit));
    q.ack(&first)?;
    expect!(q.take_all()?, ["a2"]);
    Ok(())
}

fn lapsed_lease_frees_its_place_and_cannot_take_it_back(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.limits && q.has.priorities)?;
    q.declare(|spec| spec.max_leased(1))?;
    q.put("slow")?;
    let slow = q.take("slow")?;
    q.put(Message::new("urgent").priority(1))?;
    expect!(q.take_all()?, NOTHING);
    q.pass(LEASE_MS);
    expect!(q.take_all()?, ["urgent"]);
    expect!((q.extend(&slow, 1000)?, q.ack(&slow)?), (false, true));
    Ok(())
}

fn rate_gives_one_burst_and_then_spreads_deliveries(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.limits)?;
    q.declare(|spec| spec.rate_limit(2, ms(1000)))?;
    q.put_all(["a", "b", "c", "d", "e", "f"])?;
    expect!(q.take_all()?, ["a", "b"]);
    q.pass(499);
    expect!(q.take_all()?, NOTHING);
    q.pass(1);
    expect!(q.take("c")?.attempt(), 1);
    q.pass(9000);
    expect!(q.take_all()?, ["d", "e"]);
    Ok(())
}

fn each_tenant_has_its_own_rate(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.tenants && q.has.limits)?;
    q.declare(|spec| spec.rate_limit_per_tenant(1, ms(1000)))?;
    put(q, &["a1"])?;
    q.ack(&q.take("a1")?)?;
    put(q, &["a2", "b1"])?;
    expect!(q.take_all()?, ["b1"]);
    q.pass(1000);
    expect!(q.take_all()?, ["a2"]);
    Ok(())
}

fn bad_limit_is_named_and_changes_nothing(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.limits)?;
    refused(
        q.declare(|spec| spec.max_leased(1).rate_limit(0, ms(1000))),
        Invalid,
        &["rate_limit"],
    )?;
    refused(
        q.declare(|spec| spec.max_leased(1).rate_limit_per_tenant(1, ms(0))),
        Invalid,
        &["rate_limit_per_tenant"],
    )?;
    refused(q.declare(|spec| spec.max_leased(0)), Invalid, &["max_leased"])?;
    q.put_all(["a", "b"])?;
    expect!(q.take_all()?, ["a", "b"]);
    Ok(())
}

fn missing_feature_is_refused(q: &TestQueue<'_>) -> Outcome {
    if !q.has.tenants {
        refused(q.put(Message::new("a").tenant("a")), Unsupported, &["tenants"])?;
    }
    if !q.has.limits {
        refused(q.declare(|spec| spec.max_leased(1)), Unsupported, &["limits"])?;
        refused(q.declare(|spec| spec.rate_limit_per_tenant(1, ms(1))), Unsupported, &["limits"])?;
    }
    expect!(q.take_all()?, NOTHING);
    Ok(())
}
