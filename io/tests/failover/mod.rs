//! Four processes create a store at once, and share a queue with groups while one is killed and the
//! store is disrupted.
//!
//! The processes are the calling test, run again. So it starts with [`serve_if_member`], and then
//! calls [`run`].

mod journal;
mod member;
mod verdict;

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use leaseq::QueueStore;
use leaseq_io::StoreUrl;

use self::journal::{Entry, Event, Journal};
pub(crate) use self::member::serve_if_member;

const MEMBERS: usize = 4;
const QUEUE: &str = "failover";
const VICTIM: usize = 0;
const VISIBILITY: Duration = Duration::from_secs(2);
/// What each member must send and acknowledge before the trouble, and each survivor after it.
const QUOTA: usize = 25;
/// A phase that takes longer is stuck.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs members on `url`, where no store has been made yet. In mid-run it kills one and calls `disrupt`,
/// which must itself assert that it took effect.
///
/// Returns how many of the members' calls failed from then on. All were retryable.
pub(crate) fn run(url: &str, disrupt: impl FnOnce()) -> usize {
    run_through(&[url], disrupt)
}

/// As [`run`], where the members take turns at several URLs of one store. A member puts and gets at one, and acknowledges
/// at the next.
pub(crate) fn run_through(urls: &[&str], disrupt: impl FnOnce()) -> usize {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("journal");
    let journal = Journal::open(&path, MEMBERS);
    let members = (0..MEMBERS)
        .map(|member| start(member, [member, member + 1].map(|it| urls[it % urls.len()]), &path))
        .collect();
    let mut crew = Crew { members, journal };

    crew.wait_for("the members to start", |entries| entries.len() == MEMBERS);
    (0..MEMBERS).for_each(|member| crew.tell(member, member::OPEN));
    crew.wait_for("traffic", |entries| (0..MEMBERS).all(|member| has_worked(entries, member, 0)));
    let store = open(urls[0]);
    crew.tell(VICTIM, member::KEEP_A_LEASE);
    crew.wait_for("the victim to keep a lease", |all| all.iter().any(|it| it.event == Event::Kept));
    let mut victim = crew.members.remove(VICTIM);
    victim.kill().unwrap();
    victim.wait().unwrap();
    let struck_us = journal::now_us();
    disrupt();
    let calm_us = journal::now_us();

    crew.wait_for("the survivors to carry on", |entries| {
        (0..MEMBERS).all(|member| member == VICTIM || has_worked(entries, member, calm_us))
    });
    (0..MEMBERS - 1).for_each(|survivor| crew.tell(survivor, member::STOP_SENDING));
    crew.wait_for("the queue to drain", |entries| {
        entries.iter().filter(|it| it.event == Event::Quiet).count() == MEMBERS - 1
            && store.stats(QUEUE).is_ok_and(|it| it.ready + it.delayed + it.leased + it.dead == 0)
    });
    for member in &mut crew.members {
        // This closes its input, which ends it.
        assert!(member.wait().unwrap().success(), "a member failed");
    }

    let entries = crew.journal.read();
    verdict::check(&entries, struck_us);
    entries.iter().filter(|it| it.event == Event::Failed && it.at_us > struck_us).count()
}

fn open(url: &str) -> Arc<dyn QueueStore> {
    url.parse::<StoreUrl>().unwrap().open().unwrap()
}

fn start(member: usize, [url, ack_url]: [&str; 2], journal: &Path) -> Child {
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    Command::new(env::current_exe().unwrap())
        .args([&test, "--exact", "--include-ignored", "--nocapture"])
        .env(member::ORDERS, format!("{member}\n{}\n{url}\n{ack_url}", journal.display()))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

fn has_worked(entries: &[Entry], member: usize, since_us: u64) -> bool {
    let own = || entries.iter().filter(|it| it.member == member && it.at_us > since_us);
    [Event::Sent, Event::Acked].map(|event| own().filter(|it| it.event == event).count() >= QUOTA)
        == [true; 2]
}

/// The members that should be running.
struct Crew {
    members: Vec<Child>,
    journal: Journal,
}

impl Crew {
    fn tell(&mut self, index: usize, order: &str) {
        writeln!(self.members[index].stdin.as_mut().unwrap(), "{order}").unwrap();
    }

    fn wait_for(&mut self, what: &str, is_reached: impl Fn(&[Entry]) -> bool) {
        let start = Instant::now();
        while !is_reached(&self.journal.read()) {
            for member in &mut self.members {
                assert_eq!(member.try_wait().unwrap(), None, "a member ended before {what}");
            }
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
            thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        for member in &mut self.members {
            member.kill().and_then(|()| member.wait()).ok();
        }
    }
}
