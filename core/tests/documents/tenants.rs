//! Tenants and limits across handles: what they cost, and races.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use leaseq::{Lease, Message, QueueStore, Rate, Receive, Setting};

use crate::rig::{JOBS, Site, Verdict, cost, drain, secs, take, text};

fn of_tenants(tenants: std::ops::Range<usize>) -> Vec<Message<'static>> {
    tenants.map(|it| Message::owned(it.to_string()).tenant(it.to_string())).collect()
}

#[test]
fn receive_touches_a_few_documents_behind_any_number_of_tenants_that_wait_or_are_held() {
    for limit in [
        None,
        Some(Setting::MaxLeasedPerTenant(Some(1))),
        Some(Setting::RateLimitPerTenant(Some(Rate::new(1, secs(60))))),
    ] {
        let site = Site::new(|spec| spec);
        let producer = site.handle();
        producer.alter(JOBS, limit.as_slice()).unwrap();
        (0..2).for_each(|_| _ = producer.enqueue_batch(JOBS, &of_tenants(0..3000)).unwrap());
        assert_eq!(take(&producer, 3000).iter().map(text).collect::<BTreeSet<_>>().len(), 3000);
        producer.enqueue(JOBS, Message::new("new").tenant("new")).unwrap();
        let consumer = site.handle();
        let expected = if limit.is_some() { "new" } else { "0" };
        let (_, touched) = cost(&consumer, || assert_eq!(text(&take(&consumer, 1)[0]), expected));
        // A handle's first look may find a whole page of the line.
        assert!(touched < 600, "{touched} documents were touched");
        let (calls, touched) = cost(&consumer, || drop(take(&consumer, 1)));
        assert!(calls < 12 && touched < 20, "{calls} calls touched {touched} documents");
    }
}

#[test]
fn tenants_that_have_nothing_leave_no_document_and_the_queue_is_plain_again() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    let sent = queues.enqueue_batch(JOBS, &of_tenants(0..500)).unwrap();
    sent[..499].iter().for_each(|it| assert!(queues.cancel(JOBS, it.id()).unwrap()));
    assert_eq!(drain(&queues), ["499"]);
    assert_eq!(site.keys(), ["jobs/has-tenants/"]);
    let plain = || {
        queues.enqueue(JOBS, "a".into()).unwrap();
        cost(&queues, || assert_eq!(take(&queues, 1).len(), 1)).0
    };
    assert_eq!((0..9).map(|_| plain()).min(), Some(2));
}

#[test]
fn lifted_rate_frees_a_tenant_even_if_a_handle_holds_it_back_under_the_old_one() {
    let site = Site::new(|spec| spec.rate_limit_per_tenant(1, secs(86_400)));
    let (operator, stale) = (site.handle(), site.handle());
    stale.enqueue_batch(JOBS, &vec![Message::new("a").tenant("t"); 3]).unwrap();
    operator.alter(JOBS, &[Setting::RateLimitPerTenant(None)]).unwrap();
    let taken = take(&stale, 3).len();
    site.pass(1);
    assert_eq!(taken + take(&stale, 3).len(), 3);
}

#[test]
fn damaged_tenant_or_credit_holds_no_message_back() {
    let site = Site::new(|spec| spec.rate_limit(100, secs(1)));
    let queues = site.handle();
    queues
        .enqueue_batch(JOBS, &["a", "b", "c"].map(|it| Message::new(it).tenant("t").priority(3)))
        .unwrap();
    queues.ack(JOBS, take(&queues, 1)[0].receipt()).unwrap();
    ["jobs/tenant/dA", "jobs/credit/"].into_iter().for_each(|key| site.set_head(key, Vec::clear));
    assert_eq!(drain(&queues), ["b", "c"]);
}

#[test]
fn damaged_tenant_anywhere_in_the_line_stops_no_other() {
    for (label, is_readable) in
        ["MA", "MQ", "Mg"].into_iter().flat_map(|label| [(label, true), (label, false)])
    {
        let site = Site::new(|spec| spec);
        let queues = site.handle();
        queues.enqueue_batch(JOBS, &of_tenants(0..3)).unwrap();
        queues.stats(JOBS).unwrap();
        // The last byte but one is high in its ticket.
        site.set_head(&format!("jobs/tenant/{label}"), |head| {
            if is_readable { *head.iter_mut().nth_back(1).unwrap() = 9 } else { head.clear() }
        });
        assert_eq!(drain(&queues).len(), 3, "{label} {is_readable}");
    }
}

#[test]
fn longest_names_fit_the_keys_and_a_bound_in_bytes_holds() {
    let site = Site::new(|spec| spec);
    let (queues, name) = (site.handle(), "q".repeat(64));
    queues.declare(leaseq::QueueSpec::new(&name)).unwrap();
    let message = |tenant: &str| {
        Message::from(vec![0_u8; 5000]).tenant(tenant.repeat(128)).group("é".repeat(128))
    };
    queues.enqueue_batch(&name, &["ä", "ä", "ö", "ü"].map(message)).unwrap();
    let counts =
        [(); 3].map(|()| queues.receive(&name, Receive::up_to(9).max_bytes(6000)).unwrap().len());
    assert_eq!(counts, [2, 1, 0]);
}

/// One thread plays two processes: between any two calls of one on the store, the other may act.
#[derive(Default)]
struct Game {
    rng: Mutex<Rng>,
    held: Mutex<Vec<Lease>>,
    stored: AtomicUsize,
    acked: AtomicUsize,
}

impl Game {
    fn below(&self, end: usize) -> usize {
        self.rng.lock().unwrap().usize(..end)
    }

    fn act(&self, queues: &dyn QueueStore, is_limited: bool) {
        match self.below(6) {
            0..2 => {
                let mut message = Message::new("").priority(self.below(2) as u8);
                message = ["a", "b", "c"]
                    .get(self.below(4))
                    .copied()
                    .into_iter()
                    .fold(message, Message::tenant);
                message =
                    ["g"].get(self.below(3)).copied().into_iter().fold(message, Message::group);
                self.stored.fetch_add(queues.enqueue(JOBS, message).is_ok().into(), SeqCst);
            }
            2..4 => {
                let (leases, mut held) =
                    (take(queues, 1 + self.below(3)), self.held.lock().unwrap());
                held.extend(leases);
                let of =
                    |lease: &Lease| held.iter().filter(|it| it.tenant() == lease.tenant()).count();
                assert!(
                    !is_limited || held.len() <= 4 && held.iter().all(|it| of(it) <= 2),
                    "{held:?}"
                );
            }
            _ => {
                let Some(lease) = self.held.lock().unwrap().pop() else { return };
                let is_done = self.below(4) > 0;
                let settle = if is_done { QueueStore::ack } else { QueueStore::release };
                assert!(settle(queues, JOBS, lease.receipt()).unwrap());
                self.acked.fetch_add(is_done.into(), SeqCst);
            }
        }
    }
}

#[test]
fn call_that_another_overtakes_at_any_point_passes_no_limit_or_cap_and_strands_no_tenant() {
    let seeds = std::env::var("LEASEQ_SEEDS").map_or(30, |text| text.parse().expect("a number"));
    for seed in 0..seeds {
        println!("seed {seed}");
        let is_limited = seed % 2 == 0;
        let site = Site::new(|spec| {
            if is_limited {
                spec.max_leased(4).max_leased_per_tenant(2).max_messages(12)
            } else {
                spec
            }
        });
        let (game, swift) =
            (Game { rng: Rng::with_seed(seed).into(), ..Game::default() }, site.handle());
        let slow = site.watched(|_| {
            while game.below(5) == 0 {
                game.act(&swift, is_limited);
            }
            Verdict::Pass
        });
        for _ in 0..150 {
            game.act(&slow, is_limited);
            assert!(!is_limited || game.stored.load(SeqCst) - game.acked.load(SeqCst) <= 12);
        }
        game.held
            .lock()
            .unwrap()
            .iter()
            .for_each(|it| assert!(swift.release(JOBS, it.receipt()).unwrap()));
        assert_eq!(drain(&swift).len() + game.acked.load(SeqCst), game.stored.load(SeqCst));
    }
}
