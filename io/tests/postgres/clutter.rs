//! Dead rows that an open transaction keeps.

use leaseq::{Message, QueueStore, Receive};

use crate::Schema;

#[test]
#[ignore = "needs a server"]
fn receives_step_over_dead_rows_and_miss_nothing_that_lies_among_them() {
    const DEAD: i64 = 20_000;
    let schema = Schema::new();
    let (queues, mut client) = (schema.queues(), schema.connect());
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").unwrap();
    for _ in 0..DEAD / 1000 {
        queues.enqueue_batch("jobs", &vec![Message::new("finished"); 1000]).unwrap();
        let receipts = Vec::from_iter(
            queues.receive("jobs", Receive::up_to(1000)).unwrap().iter().map(|it| it.receipt()),
        );
        assert_eq!(queues.ack_batch("jobs", &receipts).unwrap(), 1000);
    }
    queues.enqueue_batch("jobs", &vec![Message::new("plain"); 600]).unwrap();
    // A backend reports what it has read when it ends.
    let entries_read_by = |queues| {
        drop(queues);
        schema.wait_for_sessions(1, "true");
        schema.count("SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelid = 'leaseq_documents_order'::regclass")
    };
    let (before, queues) = (entries_read_by(queues), schema.queues());
    let mut payloads = Vec::new();
    for number in 0..603 {
        let late = match number {
            100 => Some(Message::new("urgent").priority(9)),
            200 => Some(Message::new("member").priority(9).group("g")),
            601 => Some(Message::new("last").priority(9)),
            _ => None,
        };
        late.map(|message| queues.enqueue("jobs", message).unwrap());
        let request =
            if number % 2 == 0 { Receive::up_to(1) } else { Receive::up_to(9).max_bytes(1) };
        payloads.push(queues.receive("jobs", request).unwrap().remove(0).payload().clone());
    }
    let place = |payload: &str| payloads.iter().position(|it| it == payload).unwrap();
    assert!(place("urgent") < 200 && place("member") < 300 && place("last") > 600, "{payloads:?}");
    let read = entries_read_by(queues) - before;
    assert!((DEAD..603 * DEAD / 10).contains(&read), "{read} index entries were read");
}
