//! `work` in the place of xargs.

use std::fs;

use serde_json::{Value, json};

use super::drain;
use crate::rig::{Rig, in_both_places};

fn with_jobs() -> Rig {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    rig
}

#[test]
fn a_payload_is_one_whole_argument_and_never_meets_a_shell() {
    in_both_places(|rig| {
        rig.feed("put jobs -0 --keep-empty", b"a b\0$(touch x); *\0two\nlines\0\xff{}\0\0").text();
        let ran = drain(rig, "-I {}", "").stderr;
        assert!(ran.contains("none is exactly that"), "{ran}");
        let ran = rig.run("work jobs --until-empty -I {} -- printf [%s|%s|%s] {} x{} {}");
        let expected: &[u8] = b"[a b|x{}|a b][$(touch x); *|x{}|$(touch x); *][two\nlines|x{}|two\nlines][\xff{}|x{}|\xff{}][|x{}|]";
        assert_eq!((ran.code, &ran.stdout[..]), (Some(0), expected));
        assert!(ran.stderr.contains("\"x{}\" stays as it is") && !rig.path("x").exists());
        rig.run("work jobs -I {} -- {} {}").fails(2, "a payload is never run");

        rig.run("put jobs /dev/null").text();
        assert_eq!(rig.run("work jobs --until-empty -I {} -- cat {} -").text(), "");
    });
}

#[test]
fn a_payload_that_cannot_be_an_argument_is_a_dead_letter_that_says_why() {
    let rig = with_jobs();
    for payload in [b"a\0b".to_vec(), vec![b'x'; 1 << 20], vec![b'x'; 3 << 20], b"good".to_vec()] {
        rig.feed("put jobs --whole", &payload).text();
    }
    let ran = rig.run("work jobs --until-empty -I {} -- echo {}");
    assert_eq!((ran.code, &ran.stdout[..]), (Some(1), &b"good\n"[..]));
    assert!(
        ran.stderr.contains("1 succeeded, 0 retried, 3 dead")
            && ran.stderr.contains("3 jobs failed for good")
    );
    let reasons = rig.column("dead jobs", "reason");
    let sayings =
        ["a NUL byte at offset 1", "too long for the system", "3145728 bytes are too long"];
    assert!(
        reasons.iter().zip(sayings).all(|(reason, saying)| reason.contains(saying)),
        "{reasons:?}"
    );
}

#[test]
fn headers_are_variables_and_none_is_inherited() {
    let rig = Rig::new();
    let engine = leaseq::Engine::open(rig.path("data")).unwrap();
    let message = leaseq::Message::new("a")
        .header("trace-id", "$x y")
        .header("Trace.ID", "second")
        .header("raw=", [0, 1]);
    engine
        .declare(leaseq::QueueSpec::new("jobs").max_attempts(1))
        .unwrap()
        .enqueue(message)
        .unwrap();
    engine.close().unwrap();
    let mut work =
        super::script(&rig, "--until-empty", "env | grep -E '^LEASEQ_(HEADER|DELIV|LAST)' | sort");
    let ran = crate::rig::Ran::of(work.env("LEASEQ_HEADER_OUTER", "1"), b"");
    let expected = "LEASEQ_DELIVERIES=1\nLEASEQ_HEADER_RAW__BASE64=AAE=\nLEASEQ_HEADER_TRACE_ID=$x y\nLEASEQ_LAST_ATTEMPT=1\n";
    assert_eq!(ran.text(), expected);
}

#[test]
fn a_dead_letter_has_the_exit_code_and_the_end_of_standard_error() {
    in_both_places(|rig| {
        rig.run("declare jobs --max-attempts 2").text();
        rig.feed("put jobs", b"3\n4\n0\n").text();
        let text = r#"code=$(cat); echo result; seq 5000 >&2; printf 'cause \033[2J%s\n' $code >&2; exit $code"#;
        assert_eq!(drain(rig, "--retry-after 0s --joblog log", text).code, Some(1));
        let reason = rig.column("dead jobs", "reason").remove(0);
        assert!(
            reason.starts_with("sh ended with exit status: 3: …")
                && reason.ends_with("\n5000\ncause \x1b[2J3"),
            "{reason}"
        );
        assert!(reason.len() < 900 && !reason.contains("result"));
        for (text, payloads) in [("2J4", &["4"][..]), ("cause", &["3", "4"]), ("result", &[])] {
            assert_eq!(rig.column(&format!("dead jobs --reason {text}"), "payload"), payloads);
        }
        let mut by_code = rig.command("dead jobs --reason");
        let table = crate::rig::Ran::of(by_code.arg("exit status: 4"), b"");
        assert!(table.text().lines().count() == 2 && table.text().contains(r"cause \x1b[2J4"));

        let log = fs::read_to_string(rig.path("log")).unwrap();
        let fields = |line| {
            let line: Value = serde_json::from_str(line).unwrap();
            json!(["payload", "attempt", "outcome", "exit_code"].map(|name| &line[name]))
        };
        let expected = json!([
            ["3", 1, "retried", 3],
            ["3", 2, "dead", 3],
            ["4", 1, "retried", 4],
            ["4", 2, "dead", 4],
            ["0", 1, "succeeded", 0]
        ]);
        assert_eq!(Value::from_iter(log.lines().map(fields)), expected);
    });
}

#[test]
fn a_job_log_is_resumed_and_one_that_fails_stops_the_worker() {
    let rig = with_jobs();
    rig.feed("put jobs", b"a\nb\nc\n").text();
    drain(&rig, "--joblog missing/log", "true").fails(1, "cannot open the job log");
    drain(&rig, "--joblog /dev/full", "true").fails(1, "cannot write to the job log");
    assert_eq!(rig.counts(), [2, 0, 0, 0]);
    rig.write("log", "{\"cut");
    drain(&rig, "--joblog log", "true").text();
    let log = fs::read_to_string(rig.path("log")).unwrap();
    assert_eq!(
        Vec::from_iter(log.lines().map(|it| serde_json::from_str::<Value>(it).is_ok())),
        [false, true, true]
    );
}

#[test]
fn lines_of_parallel_jobs_never_mix_however_long_or_slow() {
    let rig = with_jobs();
    let text = r#"c=$(cat); for i in 1 2 3; do printf $c; sleep 0.01; head -c 199999 /dev/zero | tr '\0' $c; echo; done"#;
    let mut printed = Vec::new();
    for is_file in [false, true] {
        rig.feed("put jobs", b"a\nb\nc\nd\ne\nf\n").text();
        let mut work = super::script(&rig, "--until-empty -j 6", text);
        if is_file {
            work.stdout(fs::File::create(rig.path("out")).unwrap());
        }
        let output = work.output().unwrap();
        printed.extend(if is_file { fs::read(rig.path("out")).unwrap() } else { output.stdout });
    }
    let lines: Vec<_> = printed.split_inclusive(|&byte| byte == b'\n').collect();
    assert_eq!(lines.len(), 36);
    assert!(
        lines
            .iter()
            .all(|line| line.len() == 200_001 && line[..200_000].iter().all(|&it| it == line[0]))
    );
}
