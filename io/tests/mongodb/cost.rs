//! What a receive makes the server examine, as its profiler counts it.

use leaseq::{DocumentQueue, ManualClock, Message, QueueSpec, QueueStore, Receive};
use mongodb::bson::doc;

use crate::rig::{Rig, wait};

/// The index entries and documents that the server examines for `call`.
fn examined(rig: &Rig, call: impl FnOnce()) -> i64 {
    let profile = rig.collection("system.profile");
    wait(rig.database.run_command(doc! { "profile": 2 }));
    call();
    wait(rig.database.run_command(doc! { "profile": 0 }));
    let both = doc! { "$toLong": { "$sum": ["$keysExamined", "$docsExamined"] } };
    let sum = doc! { "$group": { "_id": null, "examined": { "$sum": both } } };
    let examined = wait(async {
        let mut cursor = profile.aggregate([sum]).await?;
        assert!(cursor.advance().await?, "nothing was profiled");
        Ok(cursor.current().get_i64("examined")?)
    });
    wait(profile.drop());
    examined
}

/// The cost of a receive of one, and of one of ten, behind 1,000 and then 10,000 such messages.
fn check_cost_is_flat(backlog: Message<'_>) {
    let rig = Rig::new();
    let queues = DocumentQueue::new(rig.store()).clock(ManualClock::new());
    queues.declare(QueueSpec::new("jobs")).unwrap();
    let receive = |count| {
        assert_eq!(queues.receive("jobs", Receive::up_to(count)).unwrap().len(), count);
    };
    let [small, large] = [1000, 9000].map(|added| {
        queues.enqueue_batch("jobs", &vec![backlog.clone(); added]).unwrap();
        queues.enqueue_batch("jobs", &vec![Message::new("other"); 12]).unwrap();
        // The first one blocks the group, if there is one.
        receive(1);
        [1, 10].map(|count| examined(&rig, || receive(count)))
    });
    println!("examined behind 1,000: {small:?}; behind 10,000: {large:?}");
    for (small, large) in small.into_iter().zip(large) {
        assert!(0 < small && small < 100 && large <= 3 * small, "{small} grew to {large}");
    }
}

#[test]
#[ignore = "needs MongoDB"]
fn a_backlog_costs_a_receive_nothing() {
    check_cost_is_flat(Message::new("waiting"));
}

#[test]
#[ignore = "needs MongoDB"]
fn a_blocked_group_costs_a_receive_nothing() {
    check_cost_is_flat(Message::new("waiting").group("busy"));
}
