//! The broker, driven with no socket and no RESP.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::Write;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::{
    Durability, Engine, Error, ErrorKind, Lease, Nack, Page, Queue, QueueSpec, Receive,
    StreamPosition, StreamSpec, Update,
};
use tempfile::TempDir;

use super::outbox::{CHUNK_BYTES, Outbox};
use super::pace::{Pace, SLICE_BYTES};
use super::*;

const MIB: usize = 1 << 20;

/// A protocol with one line for each reply, and one more for each row.
#[derive(Default)]
struct Lines(Vec<u8>);

impl Lines {
    fn line(&mut self, text: impl std::fmt::Display) {
        writeln!(self.0, "{text}").unwrap();
    }
}

impl ReplyEncoder for Lines {
    fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }

    fn reply(&mut self, reply: Reply) {
        match reply {
            Reply::Done => self.line("done"),
            Reply::Stored(_) => self.line("stored"),
            _ => panic!("no test expects this reply"),
        }
    }

    fn listing(&mut self, rows: usize) {
        self.line(format_args!("rows {rows}"));
    }

    fn row_start(&mut self, _: Row<'_>) {}

    fn row_end(&mut self, _: Row<'_>) {
        self.line("");
    }

    fn refusal(&mut self, refusal: &Refusal) {
        let Refusal::Failed(error) = refusal else { panic!("no test expects this refusal") };
        self.line(format_args!("{:?}", error.kind()));
    }

    fn update(&mut self, _: Result<&Update, &Error>) {
        panic!("no test follows a stream");
    }
}

struct Fixture {
    caller: Caller<Lines>,
    jobs: Queue,
    _dir: TempDir,
}

impl Fixture {
    fn new(durability: Durability, spec: fn(QueueSpec) -> QueueSpec) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let engine = Engine::options().durability(durability).open(dir.path()).unwrap();
        let jobs = engine.declare(spec(QueueSpec::new("jobs"))).unwrap();
        let config = Config {
            max_unread_bytes: MIB,
            max_memory: 64 * MIB,
            memory_timeout: Duration::MAX,
            backup_timeout: Duration::MAX,
        };
        let broker = Broker::new(engine, crate::server::access::Gate::new(None), config);
        Self { caller: Caller::new(broker, None, Default::default()), jobs, _dir: dir }
    }

    fn fast() -> Self {
        Self::new(Durability::Process, |spec| spec)
    }

    fn call(&mut self, call: MessageCall<'_>) {
        assert!(block_on(self.caller.call(Call::Message(served(&self.jobs), call))).is_ok());
    }

    fn put(&mut self, payload: &str, wait: Duration) {
        self.call(MessageCall::Put(payload.into(), wait));
    }

    fn get(&mut self, count: usize, wait: Duration) {
        assert!(block_on(self.caller.call(get(&self.jobs, count, wait))).is_ok());
    }

    fn output(&self) -> &str {
        str::from_utf8(self.caller.output()).unwrap()
    }

    fn leases(&self, count: usize, bytes: usize) -> Vec<Lease> {
        self.jobs.enqueue_batch(vec![vec![0; bytes]; count]).unwrap();
        self.jobs.receive_batch(Receive::up_to(count)).unwrap()
    }

    /// Sends all output, and returns it.
    fn drain(&mut self) -> Vec<u8> {
        let mut sent = Vec::new();
        while let bytes @ [_, ..] = self.caller.output() {
            sent.extend_from_slice(bytes);
            self.caller.mark_sent(bytes.len());
        }
        sent
    }
}

fn served(queue: &Queue) -> crate::served::ServedQueue {
    crate::served::ServedQueue::Engine(queue.clone())
}

fn get(queue: &Queue, count: usize, wait: Duration) -> Call<'static> {
    let (max_bytes, detail) = (usize::MAX, Detail::Brief);
    Call::Get(
        super::Source::Queue(served(queue)),
        Get { count, max_bytes, visibility: None, consumer: None, wait, detail },
    )
}

/// Runs `call`. Returns how often it was polled, and the most that `gauge` rose by in one poll.
fn turns(call: impl Future<Output = Outcome>, gauge: impl Fn() -> usize) -> (usize, usize) {
    let (mut call, mut turns, mut most) = (pin!(call), 0, 0);
    let outcome = block_on(poll_fn(|cx| {
        let (before, poll) = (gauge(), call.as_mut().poll(cx));
        (turns, most) = (turns + 1, most.max(gauge().saturating_sub(before)));
        poll
    }));
    assert!(outcome.is_ok());
    (turns, most)
}

/// Writes a reply with `leases`, and returns its offset.
fn list(outbox: &mut Outbox<Lines>, queue: &Queue, leases: &[Lease]) -> u64 {
    let (start, pace) = (outbox.end(), &mut Pace::default());
    for slice in leases.chunks(2) {
        outbox.add_leases(&served(queue), slice);
        slice.iter().for_each(|it| block_on(Row::Lease(it, Detail::Brief).write(outbox, pace)));
    }
    outbox.finish_listing(start, leases.len());
    start
}

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_reply_is_held_until_its_sync_and_so_are_those_behind_it() {
    let mut fixture = Fixture::new(Durability::Disk, |spec| spec);
    fixture.get(1, Duration::ZERO);
    fixture.put("a", Duration::ZERO);
    fixture.caller.reply(Ok(Reply::Done));
    assert_eq!(fixture.output(), "rows 0\n");

    block_on(fixture.caller.sync());
    assert_eq!(fixture.output(), "rows 0\nstored\ndone\n");
    assert_eq!(fixture.jobs.stats().unwrap().ready, 1);
}

#[test]
fn a_get_sees_the_puts_before_it() {
    let mut fixture = Fixture::new(Durability::Disk, |spec| spec);
    fixture.put("a", Duration::ZERO);
    fixture.put("b", Duration::ZERO);
    fixture.get(9, Duration::ZERO);
    assert_eq!(fixture.output(), "stored\nstored\nrows 2\na\nb\n");
}

#[test]
fn unsent_leases_are_given_back_and_spend_no_attempt() {
    let mut fixture = Fixture::fast();
    fixture.jobs.enqueue_batch(["a", "b", "c"]).unwrap();
    fixture.get(1, Duration::ZERO);
    fixture.get(2, Duration::ZERO);
    fixture.caller.mark_sent(fixture.output().len() - 1);
    fixture.caller.end(false);
    block_on(fixture.caller.release_unsent());

    let stats = fixture.jobs.stats().unwrap();
    assert_eq!((stats.leased, stats.ready), (1, 2));
    assert_eq!(fixture.caller.broker().traffic().unsent_leases.get(), 2);
    assert_eq!(fixture.jobs.receive().unwrap().attempt(), 1);
}

#[test]
fn a_blocked_get_is_woken_by_a_put() {
    let (mut fixture, wakes) = (Fixture::fast(), Arc::<WakeCount>::default());
    let waker = Waker::from(wakes.clone());
    let cx = &mut Context::from_waker(&waker);
    fixture.get(1, Duration::MAX);
    assert!(fixture.caller.poll_blocked(cx).is_pending());
    assert_eq!((fixture.caller.waiting_for(), fixture.output()), (Some(WaitingFor::Engine), ""));
    assert_eq!(wakes.0.load(SeqCst), 0);

    fixture.jobs.enqueue("a").unwrap();
    assert_eq!(wakes.0.load(SeqCst), 1);
    assert!(fixture.caller.poll_blocked(cx).is_ready());
    block_on(fixture.caller.deliver());
    assert_eq!((fixture.caller.waiting_for(), fixture.output()), (None, "rows 1\na\n"));
}

#[test]
fn a_blocked_put_that_finds_room_is_held_until_its_sync() {
    let mut fixture = Fixture::new(Durability::Disk, |spec| spec.max_messages(1));
    fixture.jobs.enqueue("a").unwrap();
    fixture.put("b", Duration::MAX);
    assert_eq!(fixture.caller.waiting_for(), Some(WaitingFor::Engine));

    fixture.jobs.purge().unwrap();
    block_on(poll_fn(|cx| fixture.caller.poll_blocked(cx)));
    block_on(fixture.caller.deliver());
    assert_eq!(fixture.output(), "");
    fixture.get(1, Duration::ZERO);
    assert_eq!(fixture.output(), "stored\nrows 1\nb\n");
}

#[test]
fn a_blocked_put_that_is_given_up_stores_nothing() {
    let mut fixture = Fixture::new(Durability::Process, |spec| spec.max_messages(1));
    fixture.jobs.enqueue("a").unwrap();
    fixture.put("b", Duration::MAX);
    assert!(fixture.caller.poll_blocked(&mut Context::from_waker(Waker::noop())).is_pending());
    fixture.jobs.purge().unwrap();
    fixture.caller.give_up();
    block_on(fixture.caller.deliver());
    assert_eq!((fixture.output(), fixture.jobs.stats().unwrap().ready), ("Full\n", 0));
}

#[test]
fn a_failed_sync_turns_each_held_reply_into_an_error() {
    let (fixture, mut outbox) = (Fixture::fast(), Outbox::<Lines>::default());
    outbox.encoder().line("earlier");
    outbox.mark_sent(2);
    outbox.hold(outbox.end());
    outbox.encoder().reply(Reply::Done);
    let start = list(&mut outbox, &fixture.jobs, &fixture.leases(3, CHUNK_BYTES));
    outbox.hold(start);
    assert_eq!(outbox.sendable(), b"rlier\n");

    assert_eq!(outbox.revoke(&Error::new(ErrorKind::Io, "no").into()), 2);
    assert_eq!((outbox.sendable(), outbox.unsent_bytes()), (&b"rlier\nIo\nIo\n"[..], 12));
    assert_eq!(outbox.take_unsent_leases().count(), 0);
}

#[test]
fn a_lease_is_unsent_until_the_last_byte_of_its_reply_has_gone() {
    let fixture = Fixture::fast();
    let sizes = [(1, 0), (3, 9), (4, 30_000), (3, 100_000), (1, CHUNK_BYTES), (1, CHUNK_BYTES + 9)];
    let pool = sizes.map(|(count, bytes)| fixture.leases(count, bytes));
    for seed in 0..200 {
        let (mut rng, mut outbox) = (fastrand::Rng::with_seed(seed), Outbox::<Lines>::default());
        let (mut whole, mut ends, mut sent) = (Lines::default(), Vec::new(), 0);
        for _ in 0..rng.usize(..40) {
            if rng.u8(..3) > 0 {
                let unsent = outbox.sendable();
                assert!(whole.0[sent..].starts_with(unsent), "seed {seed}");
                assert_eq!(unsent.is_empty(), sent == whole.0.len(), "seed {seed}");
                let count = unsent.len().saturating_sub(rng.choice([0, 0, 1, 50, 40_000]).unwrap());
                outbox.mark_sent(count);
                outbox.shrink();
                sent += count;
            } else if rng.u8(..5) == 0 {
                let start = outbox.end();
                (0..rng.usize(..4)).for_each(|_| outbox.append(&[1; 100_000]));
                while !outbox.cut_back(start) {}
            } else {
                let leases = rng.choice(&pool).unwrap();
                whole.listing(leases.len());
                leases
                    .iter()
                    .for_each(|it| whole.0.extend_from_slice(&[it.payload(), &b"\n"[..]].concat()));
                ends.extend(leases.iter().map(|lease| (whole.0.len(), lease.receipt())));
                list(&mut outbox, &fixture.jobs, leases);
            }
            assert_eq!(outbox.unsent_bytes(), whole.0.len() - sent, "seed {seed}");
        }
        let expected = ends.iter().filter(|end| end.0 > sent).map(|end| end.1);
        assert!(outbox.take_unsent_leases().map(|it| it.1).eq(expected), "seed {seed}");
    }
}

#[test]
fn a_get_leases_one_slice_in_a_turn_and_ends_at_sixteen_mebibytes() {
    for (messages, bytes, leased, most_in_turn) in [(20, MIB, 16, 1), (3000, 1, 3000, 512)] {
        let mut fixture = Fixture::fast();
        let jobs = fixture.jobs.clone();
        jobs.enqueue_batch(vec![vec![b'a'; bytes]; messages]).unwrap();
        let call = fixture.caller.call(get(&jobs, 5000, Duration::ZERO));
        let (turns, most) = turns(call, || jobs.stats().unwrap().leased as usize);
        assert!(most <= most_in_turn && turns >= leased * bytes / SLICE_BYTES, "{most}, {turns}");

        let row = "a".repeat(bytes) + "\n";
        assert!(fixture.drain() == format!("rows {leased}\n{}", row.repeat(leased)).as_bytes());
        fixture.caller.shrink();
        assert!(fixture.caller.account().is_small());
    }
}

#[test]
fn every_listing_adds_one_slice_in_a_turn() {
    const ROWS: usize = 24;
    let mut fixture = Fixture::fast();
    let (jobs, account) = (fixture.jobs.clone(), fixture.caller.account().clone());
    for lease in fixture.leases(ROWS, SLICE_BYTES) {
        jobs.nack(lease.receipt(), Nack::DeadLetter("no".into())).unwrap();
    }
    jobs.enqueue_batch(vec![vec![0; SLICE_BYTES]; ROWS]).unwrap();
    let stream = fixture
        .caller
        .broker()
        .served()
        .engine()
        .unwrap()
        .declare_stream(StreamSpec::new("log"))
        .unwrap();
    stream.append_batch(vec![vec![0; SLICE_BYTES]; ROWS]).unwrap();
    let (page, after, detail) = (Page::first(100), StreamPosition::START, Detail::Brief);
    for call in [
        Call::List(ListCall::Peek(served(&jobs), page)),
        Call::List(ListCall::DeadLetters(served(&jobs), page)),
        Call::Read(stream, Read { after, count: 100, wait: Duration::ZERO, detail }),
    ] {
        let (_, most) = turns(fixture.caller.call(call), || account.budget().used());
        assert!(most < 3 * SLICE_BYTES, "{most} bytes in one turn");
        assert!(fixture.drain().starts_with(format!("rows {ROWS}\n").as_bytes()));
    }
}

#[test]
fn names_are_listed_whole_over_several_turns() {
    let mut fixture = Fixture::fast();
    let names: Vec<_> = (0..2000).map(|number| format!("q{number:04}")).collect();
    let engine = fixture.caller.broker().served().engine().unwrap();
    names.iter().for_each(|name| _ = engine.declare(QueueSpec::new(name)).unwrap());
    let (turns, _) = turns(fixture.caller.call(Call::List(ListCall::Queues)), || 0);
    assert!(turns >= 4, "{turns} turns");
    assert_eq!(fixture.output(), format!("rows 2001\njobs\n{}\n", names.join("\n")));
}

#[test]
fn a_blocked_put_counts_against_the_budget_until_it_ends() {
    let mut fixture = Fixture::new(Durability::Process, |spec| spec.max_messages(1));
    fixture.jobs.enqueue("a").unwrap();
    fixture.put(&"b".repeat(MIB), Duration::MAX);
    assert!(fixture.caller.account().budget().used() > MIB);
    fixture.caller.give_up();
    assert_eq!(fixture.caller.account().budget().used(), 0);
}

#[test]
fn a_scrape_sends_one_small_piece_in_a_turn() {
    let fixture = Fixture::fast();
    let broker = fixture.caller.broker();
    (0..500).for_each(|it| {
        _ = broker.served().engine().unwrap().declare(QueueSpec::new(format!("q{it}"))).unwrap()
    });
    let page = RefCell::new(String::new());
    let send = async |piece: &str| {
        page.borrow_mut().push_str(piece);
        Ok(())
    };
    let (_, most) = turns(
        async {
            Ok(crate::metrics::render_named(
                &crate::metrics::Census::of(broker.served()).await,
                send,
            )
            .await?)
        },
        || page.borrow().len(),
    );
    assert!(most < 32 << 10, "{most} bytes in one turn");

    let page = page.into_inner();
    let count = |start| page.lines().filter(|line| line.starts_with(start)).count();
    assert_eq!((count("leaseq_queue_messages{"), count("leaseq_queue_paused{")), (4 * 501, 501));
    assert_eq!(count("# TYPE leaseq_queue_messages "), 1);
    assert_eq!(count("# HELP leaseq_queue_paused "), 1);
}
