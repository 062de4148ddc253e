//! Servers over a store that they share.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use leaseq::conformance::Suite;
use leaseq::document::{Bodies, Change, Document, DocumentStore, Index, MemoryStore, Stamp, Tally};
use leaseq::{
    DocumentQueue, Error, ErrorKind, ManualClock, Message, QueueSpec, QueueStore, Result,
};
use leaseq_io::{Server, ServerOptions};

use crate::harness::{Client, any_port, eventually};
use crate::http::Http;

/// While it is away reads fail, and a write is applied and its answer lost.
#[derive(Clone, Default)]
struct Flaky(MemoryStore, Arc<AtomicBool>);

impl Flaky {
    fn answer<T>(&self, answer: Result<T>) -> Result<T> {
        if self.1.load(SeqCst) {
            Err(Error::new(ErrorKind::Unavailable, "the store is away"))
        } else {
            answer
        }
    }
}

impl DocumentStore for Flaky {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        self.0.next_numbers(count)
    }
    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        if keys[0].starts_with("/queues/") {
            self.0.get(keys)
        } else {
            self.answer(self.0.get(keys))
        }
    }
    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        self.answer(self.0.scan(index, range, limit, bodies))
    }
    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        self.answer(self.0.tally(range))
    }
    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        self.0.take(range, limit, stamp)
    }
    fn write(&self, changes: &[Change]) -> Result<bool> {
        self.answer(self.0.write(changes)).map_err(Error::with_unknown_outcome)
    }
}

#[derive(Default)]
struct Site(Flaky, ManualClock);

impl Site {
    fn queues(&self) -> DocumentQueue<Flaky> {
        DocumentQueue::new(self.0.clone()).clock(self.1.clone())
    }

    fn serve(&self, options: ServerOptions, spec: QueueSpec) -> (Server, Client) {
        self.queues().declare(spec).unwrap();
        let server = options.listen(any_port()).http(any_port()).start_over(self.queues()).unwrap();
        let client = Client::connect(server.addr().unwrap());
        (server, client)
    }

    fn serve_jobs(&self) -> (Server, Client) {
        self.serve(Server::options(), QueueSpec::new("jobs"))
    }
}

#[test]
fn client_conforms_and_knows_what_the_store_lacks() {
    let site = Site::default();
    let (server, _) = site.serve_jobs();
    let client = leaseq_io::Client::connect(server.addr().unwrap()).unwrap();
    assert_eq!(client.features(), site.queues().features());
    let report = Suite::new(&client, &site.1).run();
    report.assert_passed();
    assert_eq!(report.skipped().count(), 0);
    assert_eq!(client.identity().unwrap(), site.queues().identity().unwrap());
}

#[test]
fn put_through_one_server_wakes_a_get_at_another_and_its_receipt_is_good_at_the_first() {
    let site = Site::default();
    let ((_first, mut producer), (second, mut consumer)) = (site.serve_jobs(), site.serve_jobs());
    consumer.send("Q.GET jobs BLOCK 30000");
    Client::connect(second.addr().unwrap()).await_info("blocked_clients:1");
    producer.call("Q.PUT jobs a");
    let receipt = crate::harness::rows(&consumer.reply()).remove(0).remove(1);
    second.shutdown().unwrap();
    assert_eq!(producer.call(&format!("Q.EXTEND jobs {receipt} 5000")), "1");
    assert_eq!(producer.call(&format!("Q.ACK jobs {receipt}")), "1");
}

#[test]
fn blocked_put_is_stored_once_there_is_room_or_not_at_all() {
    let site = Site::default();
    let (server, mut producer) =
        site.serve(Server::options(), QueueSpec::new("jobs").max_messages(1));
    let mut consumer = Client::connect(server.addr().unwrap());
    producer.call("Q.PUT jobs a");
    producer.refused("Q.PUT jobs b BLOCK 20", "FULL");
    producer.send("Q.PUT jobs c BLOCK 30000");
    consumer.await_info("blocked_clients:1");
    let receipt = consumer.lease("jobs");
    consumer.call(&format!("Q.ACK jobs {receipt}"));
    assert!(producer.shown().ends_with(", 0]"));
    assert_eq!(site.queues().peek("jobs", leaseq::Page::first(9)).unwrap()[0].payload(), "c");
}

#[test]
fn transaction_puts_into_one_queue_and_what_only_an_engine_has_is_refused() {
    let site = Site::default();
    let (_server, mut client) = site.serve_jobs();
    client.call("Q.DECLARE other");
    let mut last_of = |lines: &str| {
        client.send(lines);
        lines.lines().map(|_| client.shown()).collect::<Vec<_>>().split_off(2)
    };
    assert_eq!(last_of("MULTI\nQ.PUT jobs a\nQ.PUT jobs b\nEXEC")[1].matches(", 0]").count(), 2);
    let refused = last_of("MULTI\nQ.PUT jobs c\nQ.PUT other d\nEXEC");
    assert!(
        refused[0].starts_with("-UNSUPPORTED") && refused[1].starts_with("-EXECABORT"),
        "{refused:?}"
    );
    assert_eq!(site.queues().stats("jobs").unwrap().ready, 2);
    for line in [
        "S.DECLARE log",
        "Q.DROP jobs",
        "Q.MOVE jobs other 0-0-2",
        "Q.EDIT jobs 0-0-2 x",
        "BACKUP START",
        "Q.ALTER jobs DEADTO other",
    ] {
        client.refused(line, "UNSUPPORTED");
    }
    client.refused("S.TIP log", "NOSTREAM");
    client.refused("Q.PUT missing a", "NOQUEUE");
    client.refused("Q.PUT Bad/name a", "INVALID");
    assert_eq!([client.call("Q.LIST"), client.call("S.LIST")], ["[jobs, other]", "[]"]);
}

#[test]
fn store_that_is_away_gives_errors_that_tell_the_outcome_and_repeats_no_put() {
    let site = Site::default();
    let (server, mut client) = site.serve_jobs();
    let http = Http::at(&server);
    site.0.1.store(true, SeqCst);
    client.send("Q.PUT jobs a\nQ.PUT jobs b\nQ.PUT jobs c");
    (0..3).for_each(|_| assert!(client.shown().starts_with("-UNAVAILABLE UNCERTAIN ")));
    client.refused("Q.GET jobs BLOCK 30000", "UNAVAILABLE the store is away");
    assert_eq!([http.send("/healthz", "").0, http.send("/readyz", "").0], [200, 503]);
    let page = http.send("/metrics", "").1;
    assert!(
        page.contains("\nleaseq_store_up 0\n") && page.contains("\nleaseq_connections 1\n"),
        "{page}"
    );
    eventually("the dashboard says so", || http.json("/api/queues", "")["is_outdated"] == true);

    site.0.1.store(false, SeqCst);
    assert_eq!((client.rows("Q.GET jobs COUNT 9").len(), http.send("/readyz", "").0), (3, 200));
}

#[test]
fn dashboard_and_metrics_show_the_store_and_change_it() {
    let site = Site::default();
    let (server, mut client) = site.serve_jobs();
    let http = Http::at(&server);
    site.queues().enqueue_batch("jobs", &vec![Message::new("elsewhere").tenant("t"); 60]).unwrap();
    client.call("Q.PUT jobs here");
    client.call("Q.SCHEDULE beat jobs tick EVERY 1000");
    let page = http.send("/metrics", "").1;
    for line in [
        r#"queue_messages{queue="jobs",state="ready"} 61"#,
        r#"queue_enqueued_total{queue="jobs"} 1"#,
        r#"tenant_messages{queue="jobs",tenant="t"} 60"#,
        "store_up 1",
    ] {
        assert!(page.contains(&format!("\nleaseq_{line}\n")), "{line} is not in {page}");
    }
    assert_eq!(client.rows("Q.PEEK jobs COUNT 100").len(), 61);
    assert_eq!(http.json("/api/queue?name=jobs", "")["largest_tenants"][0]["ready"], 60);
    assert_eq!(http.json("/api/schedules", "")["rows"][0]["name"], "beat");
    assert_eq!(
        http.json("/api/apply", r#"{"action":"discard","choice":{"name":"jobs","tenant":"t"}}"#)["done"],
        60
    );
    http.json("/api/change", r#"{"name":"jobs","change":"pause"}"#);
    eventually("the list is up to date", || {
        http.json("/api/queues", "")["rows"][0]["trouble"] == "paused"
    });
}

#[test]
fn two_servers_store_each_tick_once_though_nobody_receives() {
    let site = Site::default();
    let ((_first, mut client), _second) = (site.serve_jobs(), site.serve_jobs());
    client.call("Q.SCHEDULE beat jobs tick EVERY 1000 MISSED ALL");
    site.1.advance(Duration::from_secs(5));
    let stored = || site.queues().peek("jobs", leaseq::Page::first(99)).unwrap().len();
    eventually("a server has ticked", || stored() > 0);
    assert_eq!((stored(), site.queues().stats("jobs").unwrap().ready), (5, 5));
}

#[test]
fn schedule_is_changed_only_by_an_admin_of_its_queue() {
    let entry = |name, right| leaseq_io::Users::entry(name, "secret", &[right]).unwrap() + "\n";
    let users = (entry("ann", "admin:jobs") + &entry("bob", "admin:other")).parse();
    let site = Site::default();
    site.queues().declare(QueueSpec::new("other")).unwrap();
    let (_server, mut client) =
        site.serve(Server::options().users(users.unwrap()), QueueSpec::new("jobs"));
    client.call("AUTH ann secret");
    assert_eq!(client.call("Q.SCHEDULE beat jobs tick EVERY 1000"), "OK");
    client.call("AUTH bob secret");
    for line in ["Q.UNSCHEDULE beat", "Q.SCHEDULE beat other tick EVERY 1000", "Q.PUT jobs a"] {
        client.refused(line, "NOPERM");
    }
    assert_eq!([client.call("Q.UNSCHEDULE none"), client.call("Q.LIST")], ["0", "[other]"]);
    client.call("AUTH ann secret");
    assert_eq!(client.call("Q.UNSCHEDULE beat"), "1");
}
