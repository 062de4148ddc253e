//! `work`.

mod batch;
#[cfg(target_os = "linux")]
mod descriptors;
#[cfg(target_os = "linux")]
mod endings;
#[cfg(target_os = "linux")]
mod outages;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod secrets;
#[cfg(target_os = "linux")]
mod signals;
#[cfg(target_os = "linux")]
mod terminal;

use std::fs;

use rustix::process::Signal;

use crate::rig::{Ran, Rig, Running, eventually, in_both_places};

/// Says that it has started, and runs until the file `go` exists or the folder is gone.
const HELD: &str =
    "touch held; echo started; until [ -e go ] || [ ! -e held ]; do sleep 0.02; done";

fn script(rig: &Rig, options: &str, script: &str) -> std::process::Command {
    let mut command = rig.command(&format!("work jobs {options} -- sh -c"));
    command.arg(script);
    command
}

fn drain(rig: &Rig, options: &str, text: &str) -> Ran {
    Ran::of(&mut script(rig, &format!("--until-empty {options}"), text), b"")
}

fn hold(rig: &Rig, options: &str) -> Running {
    rig.run("put jobs a").text();
    let mut work = Running::start(script(rig, options, HELD));
    assert_eq!(work.line(), "started");
    work
}

#[test]
fn payloads_and_arguments_reach_the_program_as_they_are() {
    in_both_places(|rig| {
        rig.feed("put jobs", b"$(touch a);\n`touch a`").text();
        let ran = rig.run("work jobs --until-empty -- tee -a $HOME;b");
        assert_eq!(ran.text(), "$(touch a);`touch a`");
        assert_eq!(fs::read(rig.path("$HOME;b")).unwrap(), ran.stdout);
        assert!(!rig.path("a").exists());
        assert_eq!(rig.counts(), [0; 4]);
    });
}

#[test]
fn a_large_payload_need_not_be_read() {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    for (program, printed) in [("true", ""), ("wc -c", "3000000")] {
        rig.feed("put jobs --whole", &vec![7; 3_000_000]).text();
        assert_eq!(drain(&rig, "", program).text().trim(), printed);
        assert_eq!(rig.counts(), [0; 4]);
    }
}

#[test]
fn a_failure_is_retried_and_ends_as_the_dead_letters_reason() {
    in_both_places(|rig| {
        rig.run("declare jobs --max-attempts 2").text();
        rig.feed("put jobs", b"3\n65\n").text();
        let program = "code=$(cat); echo $LEASEQ_QUEUE $code $LEASEQ_ATTEMPT; exit $code";
        let ran = drain(rig, "--retry-after 0s --dead-on 65", program);
        ran.fails(1, "2 jobs failed for good");
        let mut runs: Vec<_> = str::from_utf8(&ran.stdout).unwrap().lines().collect();
        runs.sort_unstable();
        assert_eq!(runs, ["jobs 3 1", "jobs 3 2", "jobs 65 1"]);
        let reasons = ["sh ended with exit status: 3", "sh ended with exit status: 65"];
        assert_eq!(rig.column("dead jobs", "reason"), reasons);
    });
}

#[test]
fn jobs_run_at_the_same_time() {
    in_both_places(|rig| {
        rig.feed("put jobs", b"a\nb\n").text();
        let meet = "touch $(cat); until [ -e a ] && [ -e b ]; do sleep 0.02; done";
        drain(rig, "--jobs 2 --time-limit 20s", meet).text();
        assert_eq!(rig.counts(), [0; 4]);
    });
}

#[test]
fn a_program_that_cannot_start_spends_no_attempt() {
    in_both_places(|rig| {
        rig.run("put jobs a").text();
        rig.run("work jobs -- ./missing").fails(1, "cannot run \"./missing\"");
        assert_eq!(rig.json("get jobs")[0]["attempt"], 1);
        rig.run("work typo -- true").fails(1, "\"typo\"");
    });
}

#[test]
fn the_lease_is_extended_while_the_program_runs() {
    let rig = Rig::serving("");
    rig.run("declare jobs --visibility 3s").text();
    let _work = hold(&rig, "--consumer me");
    let first = rig.json("peek jobs")[0]["until"].as_u64().unwrap();
    eventually("it was extended", || {
        rig.json("peek jobs")[0]["until"].as_u64() > Some(first + 500)
    });
    assert_eq!(rig.json("peek jobs")[0]["attempts"], 1);
    assert_eq!(rig.column("peek jobs", "consumer"), ["me"]);
}

#[test]
fn a_signal_lets_the_running_program_finish() {
    in_both_places(|rig| {
        let mut work = hold(rig, "");
        work.signal(Signal::TERM);
        work.await_log("stopping");
        rig.write("go", "");
        assert_eq!(work.wait(), Some(0));
        assert_eq!(rig.counts(), [0; 4]);
    });
}

#[test]
fn a_program_that_is_cut_off_spends_no_attempt() {
    for (options, signals) in [("--grace 0s", 1), ("--grace 1h", 2)] {
        in_both_places(|rig| {
            let mut work = hold(rig, options);
            for _ in 0..signals {
                work.signal(Signal::INT);
                work.await_log("stopping");
            }
            // The pipe closes only once the program has gone too.
            assert_eq!(work.rest(), "");
            assert_eq!(work.wait(), Some(0));
            assert_eq!(rig.json("get jobs")[0]["attempt"], 1);
        });
    }
}

#[test]
fn a_program_is_ended_at_its_time_limit() {
    let rig = Rig::new();
    rig.run("declare jobs --max-attempts 1").text();
    rig.run("put jobs a").text();
    drain(&rig, "--time-limit 50ms", HELD).fails(1, "1 job failed for good");
    assert_eq!(rig.column("dead jobs", "reason"), ["sh ran past its time limit"]);
}

#[test]
fn a_worker_outlives_its_servers_restart() {
    let rig = Rig::new();
    let serve = || {
        let mut server = Running::start(rig.command("serve --socket s"));
        server.line();
        server
    };
    rig.run("declare jobs").text();
    let mut server = serve();
    let mut work = Running::start(rig.bare("work jobs --socket s -- xargs echo"));
    rig.run_bare("put jobs first --socket s").text();
    assert_eq!(work.line(), "first");
    for signal in [Signal::TERM, Signal::KILL] {
        let stats = || rig.run_bare("stats --json --socket s");
        eventually("it was idle", || stats().text().contains(r#""leased":0"#));
        server.stop(signal);
        server = serve();
        rig.run_bare("put jobs again --socket s").text();
        assert_eq!(work.line(), "again");
    }
}

#[test]
fn a_limit_on_attempts_that_is_raised_meanwhile_counts() {
    let rig = Rig::serving("");
    rig.run("declare jobs --max-attempts 1").text();
    rig.run("put jobs a").text();
    let program = format!("{HELD}; [ $LEASEQ_ATTEMPT = 2 ]");
    let mut work = Running::start(script(&rig, "--until-empty --retry-after 0s", &program));
    assert_eq!(work.line(), "started");
    rig.run("declare jobs --max-attempts 2").text();
    fs::write(rig.path("go"), "").unwrap();
    eventually("the second attempt succeeds", || rig.json("stats jobs")["queues"][0]["acked"] == 1);
    assert_eq!(rig.counts(), [0; 4]);
}
