//! `leaseq forward`.

mod expiry;
mod loops;
mod outages;

use leaseq::forward::{Outbox, SinkError};
use leaseq::{Engine, ManualClock, Message, QueueSpec};
use leaseq_io::Client;
use rustix::process::Signal;

use crate::rig::{Ran, Rig, Running, eventually, in_both_places};

/// A server with the queue `jobs`, which comes back on the same address.
struct Far {
    rig: Rig,
    addr: String,
}

impl Far {
    fn serving(options: &str) -> Self {
        let rig = Rig::serving(options);
        rig.run("declare jobs").text();
        Self { addr: rig.place.replace("--addr ", ""), rig }
    }

    fn url(&self) -> String {
        format!("leaseq://{}", self.addr)
    }

    fn client(&self) -> Client {
        Client::connect(&self.addr).unwrap()
    }

    fn kill(&mut self) {
        self.rig.stop(Signal::KILL);
    }

    fn restart(&mut self, options: &str) {
        let words = format!("serve --dir data --listen {} {options}", self.addr);
        let mut server = Running::start(self.rig.bare(&words));
        self.rig.place = server.line().replace("listening on", "--addr");
        self.rig.server = Some(server);
    }

    fn payloads(&self) -> Vec<String> {
        self.rig.column("peek jobs --all", "payload")
    }
}

/// A directory whose queue `jobs` allows one attempt, so that a spent one would show as a dead letter.
fn holding<'a>(messages: impl IntoIterator<Item: Into<Message<'a>>>) -> Rig {
    let rig = Rig::new();
    let engine = Engine::open(rig.path("data")).unwrap();
    engine
        .declare(QueueSpec::new("jobs").max_attempts(1))
        .unwrap()
        .enqueue_batch(messages)
        .unwrap();
    rig
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

fn start(rig: &Rig, url: &str, options: &str) -> Running {
    Running::start(rig.command(&format!("forward jobs --to {url} --retry-after 20ms {options}")))
}

#[test]
fn forwards_the_whole_message_from_a_directory_or_a_server() {
    in_both_places(|rig| {
        let far = Far::serving("");
        far.rig.run("declare inbound").text();
        far.rig.run("put inbound first --dedupe-key seen").text();
        rig.run("put jobs a --priority 7 --group g --dedupe-key k --header x=1 --header x=2")
            .text();
        rig.run("put jobs again --dedupe-key seen").text();
        let sent = rig.json("peek jobs")[0].clone();

        let words = format!("forward jobs --to {} --to-queue inbound --until-empty", far.url());
        let summary = rig.json(&words);
        assert_eq!((&summary["forwarded"], &summary["duplicates"]), (&1.into(), &1.into()));
        assert_eq!(rig.counts(), [0; 4]);
        let arrived = far.rig.json("peek inbound");
        assert_eq!(arrived.as_array().unwrap().len(), 2);
        for field in ["payload", "priority", "group", "dedupe_key"] {
            assert!(!sent[field].is_null(), "{field}");
            assert_eq!(arrived[1][field], sent[field]);
        }
        let [own @ .., hop] = &arrived[1]["headers"].as_array().unwrap()[..] else { panic!() };
        assert_eq!((own.len(), own), (2, &sent["headers"].as_array().unwrap()[..]));
        assert_eq!(hop["name"], "leaseq-via");
    });
}

#[test]
fn a_batch_is_bounded_in_bytes_after_small_messages_have_let_it_grow() {
    let sizes = [1; 31].into_iter().chain([4 << 20; 10]);
    let (rig, far) =
        (holding(sizes.map(|bytes| vec![0; bytes])), Far::serving("--durability process"));
    let summary = rig.json(&format!("forward jobs --to {} --until-empty", far.url()));
    assert_eq!(summary["forwarded"], 41);
    let peak: usize = far.client().info().unwrap()["memory_peak_bytes"].parse().unwrap();
    assert!((16 << 20..24 << 20).contains(&peak), "the target held {peak} bytes");
}

#[test]
fn groups_do_not_change_the_order() {
    let texts = numbers(120);
    let group = |number: usize| Some(number * number / 7 % 5).filter(|&group| group > 0);
    let message = |(number, text)| {
        group(number)
            .map(|group| group.to_string())
            .into_iter()
            .fold(Message::new(text), Message::group)
    };
    let (rig, far) = (holding(texts.iter().enumerate().map(message)), Rig::new());
    far.run("declare jobs").text();
    let words = format!("forward jobs --to dir:{} --until-empty", far.path("data").display());
    rig.run(&words).text();
    assert_eq!(far.column("peek jobs --all", "payload"), texts);
}

#[test]
fn refused_message_becomes_a_dead_letter_and_holds_up_no_other() {
    for (limit, cap) in [("--max-payload-bytes 1000", ""), ("", "--max-bytes 1000")] {
        let mut texts = numbers(20);
        texts[10] = "x".repeat(2000);
        let (rig, far) = (holding(&texts), Far::serving(limit));
        far.rig.run(&format!("declare jobs {cap}")).text();
        let ran = rig.run(&format!("forward jobs --to {} --until-empty", far.url()));
        ran.fails(1, "refused 1 message; see `leaseq dead jobs`");
        assert_eq!(rig.column("dead jobs", "payload"), [texts.remove(10)]);
        assert!(rig.column("dead jobs", "reason")[0].contains("1000"));
        assert_eq!(far.payloads(), texts);
    }
}

#[test]
fn message_that_could_never_fit_the_targets_disk_limit_holds_up_no_other() {
    let (rig, far) =
        (holding(["x".repeat(9 << 20), "a".into()]), Far::serving("--max-disk-bytes 8MiB"));
    assert_eq!(start(&rig, &far.url(), "--until-empty").wait(), Some(1));
    assert_eq!((rig.counts(), far.payloads()), ([0, 0, 0, 1], vec!["a".into()]));
}

#[test]
fn messages_of_a_new_source_are_not_taken_for_repeats() {
    let far = Far::serving("");
    let words = format!("forward jobs --to {} --dedupe-prefix edge/ --until-empty", far.url());
    for text in ["old", "new"] {
        holding([text]).run(&words).text();
    }
    assert_eq!(far.payloads(), ["old", "new"]);
}

#[test]
fn sources_with_the_same_prefix_ids_and_times_make_different_keys() {
    let (far, clock) = (Far::serving(""), ManualClock::new());
    for options in ["", "", "--dedupe-prefix edge/", "--dedupe-prefix edge/"] {
        let rig = Rig::new();
        let engine = Engine::options().clock(clock.clone()).open(rig.path("data")).unwrap();
        engine.declare(QueueSpec::new("jobs")).unwrap().enqueue("a").unwrap();
        engine.close().unwrap();
        rig.run(&format!("forward jobs --to {} --until-empty {options}", far.url())).text();
    }
    assert_eq!(far.payloads(), ["a"; 4]);
}

#[test]
fn mistakes_are_refused_and_move_nothing() {
    let (rig, far) = (Far::serving(""), Far::serving(""));
    rig.rig.run("put jobs a").text();
    for (words, code, saying) in [
        ("forward jobs".to_owned(), 2, "--to"),
        ("forward jobs --to memory:".into(), 2, "would lose"),
        ("forward jobs --to dir:typo".into(), 1, "typo"),
        ("forward jobs --to dir:data".into(), 2, "is the source itself"),
        (format!("forward jobs --to {}", rig.url()), 2, "is the source itself"),
        (format!("forward typo --to {}", far.url()), 1, "\"typo\""),
        (format!("forward jobs --to {} --to-queue typo", far.url()), 1, "\"typo\""),
        (format!("forward jobs --to {} --visibility 0s", far.url()), 2, "visibility"),
    ] {
        rig.rig.run(&words).fails(code, saying);
    }
    assert_eq!((rig.rig.counts(), far.rig.counts()), ([1, 0, 0, 0], [0; 4]));
    assert!(!rig.rig.path("typo").exists());
}

#[test]
fn backlog_of_an_outbox_is_neither_forwarded_nor_worked_nor_a_target() {
    let (rig, far) = (holding(["a"]), holding(["b"]));
    let engine = Engine::open(rig.path("data")).unwrap();
    let down = |_: &Message<'_>| Err(SinkError::unavailable("no route"));
    Outbox::open(&engine, "kept", down).unwrap().send("21.5").unwrap();
    engine.close().unwrap();
    for (from, queue, to, to_queue) in [
        (&rig, "kept", &far, "jobs"),
        (&rig, "kept.state", &far, "jobs"),
        (&far, "jobs", &rig, "kept"),
    ] {
        let url = format!("dir:{}", to.path("data").display());
        let words = format!("forward {queue} --to {url} --to-queue {to_queue} --until-empty");
        from.run(&words).fails(1, "holds the records of an outbox");
    }
    rig.run("work kept --until-empty -- true").fails(1, "holds the records of an outbox");
    assert_eq!((rig.column("peek kept", "id").len(), far.counts()), (1, [1, 0, 0, 0]));
}

#[test]
fn password_is_never_printed_and_a_changed_one_kills_no_message() {
    let (rig, mut far) = (holding(["a"]), Far::serving(""));
    far.kill();
    far.rig.write("secret", "hunter2");
    far.rig.write("other", "hunter3");
    far.restart("--password-file secret");
    let url = |password: &str| format!("leaseq://:{password}@{}", far.addr);
    let (right, wrong, bare) = (url("hunter2"), url("hunter9"), far.url());
    let refusals = [
        (rig.run(&format!("forward jobs --log trace --to {wrong}")), "the password is wrong"),
        (rig.run(&format!("forward jobs --to {bare} --to-queue {right}")), "URL"),
        (rig.run(&format!("forward jobs {right}")), "<hidden>"),
        // The source's password is not offered to the target.
        (
            Ran::of(
                rig.command(&format!("forward jobs --to {bare}")).env("LEASEQ_PASSWORD", "hunter2"),
                b"",
            ),
            "needs a password",
        ),
    ];
    for (ran, saying) in refusals {
        assert!(ran.code > Some(0) && ran.stderr.contains(saying), "{ran:?}");
        assert!(!ran.stderr.contains("hunter"), "{ran:?}");
    }
    rig.write("secret", "hunter2");
    rig.run(&format!("forward jobs --to {bare} --to-password-file secret --until-empty")).text();

    let near = Far::serving("");
    let mut command = near.rig.command("forward jobs --retry-after 20ms --log trace");
    command.env("LEASEQ_TO", &right).stderr(std::fs::File::create(rig.path("log")).unwrap());
    let forward = Running::start(command);
    let log = || std::fs::read_to_string(rig.path("log")).unwrap();
    eventually("it connected", || log().contains("forwarding to"));
    far.kill();
    far.restart("--password-file other");
    near.rig.run("put jobs b").text();
    eventually("it was turned away twice", || log().matches("the password is wrong").count() > 1);
    far.kill();
    far.restart("--password-file secret");
    eventually("it was forwarded", || near.rig.counts() == [0; 4]);
    assert_eq!(forward.stop(Signal::TERM), Some(0));
    assert!(!log().contains("hunter"), "{}", log());
    far.kill();
    assert_eq!(far.payloads(), ["a", "b"]);
}

#[test]
#[cfg(feature = "sqlite")]
fn forwards_into_and_out_of_a_database() {
    let (url, texts) = ("sqlite:queues.db", numbers(12));
    let (rig, far) = (holding(&texts), Far::serving(""));
    rig.run_bare(&format!("--store {url} declare jobs")).text();
    rig.run(&format!("forward jobs --to {url} --until-empty")).text();
    assert_eq!(rig.counts(), [0; 4]);

    let onwards = |to: &str| format!("--store {url} forward jobs --to {to} --until-empty");
    rig.run_bare(&onwards(url)).fails(2, "is the source itself");
    rig.run_bare(&onwards(&far.url())).text();
    assert_eq!(far.payloads(), texts);
}
