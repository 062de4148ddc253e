//! Standard input, output and error in any state.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::process::Stdio;

use rustix::io::{ioctl_fionbio, ioctl_fionread};

use crate::rig::{Ran, Rig, Running, eventually};

fn with_a_message() -> Rig {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    rig.run("put jobs only").text();
    rig
}

fn run(rig: &Rig, script: &str) -> Ran {
    Ran::of(&mut rig.shell(script), b"")
}

#[test]
fn a_message_that_cannot_be_printed_is_kept_with_its_attempt() {
    let rig = with_a_message();
    let mut outputs = vec![(">&-", "is closed"), ("1</dev/null", "cannot write")];
    if cfg!(target_os = "linux") {
        outputs.push((">/dev/full", "cannot write"));
    }
    for (output, saying) in outputs {
        for get in ["get jobs", "get jobs --ack", "get jobs --raw --ack", "get jobs --json --ack"] {
            run(&rig, &format!("leaseq {get} {output}")).fails(1, saying);
        }
    }
    assert_eq!(rig.json("get jobs")[0]["attempt"], 1);
}

#[test]
fn a_limit_on_file_size_is_an_error_and_keeps_the_message() {
    let rig = Rig::serving("");
    rig.run("declare jobs").text();
    rig.feed("put jobs --whole", &[b'x'; 9000]).text();
    run(&rig, "ulimit -f 1; leaseq get jobs --raw --ack >out").fails(1, "cannot write");
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_is_synced_before_the_ack() {
    let rig = with_a_message();
    // A process's own name is a regular file that takes any write, and no sync.
    run(&rig, r#"exec "$0" --dir data get jobs --raw --ack >/proc/self/comm"#)
        .fails(1, "cannot sync");
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
    run(&rig, "leaseq get jobs --raw --ack >out").text();
    assert_eq!((fs::read(rig.path("out")).unwrap(), rig.counts()), (b"only".into(), [0; 4]));
}

#[test]
fn output_that_is_thrown_away_on_purpose_is_no_fault() {
    let rig = with_a_message();
    run(&rig, "leaseq put jobs more <&- >&- 2>&-").text();
    run(&rig, "leaseq get jobs --ack >/dev/null; leaseq get jobs --ack 1<>/dev/null").text();
    assert_eq!(rig.counts(), [0; 4]);
    rig.run("verify").text();
}

#[test]
fn input_that_cannot_be_read_is_not_taken_for_empty() {
    let rig = with_a_message();
    for input in ["<&-", "0>/dev/null", "<."] {
        run(&rig, &format!("leaseq put jobs {input}")).fails(1, "standard input");
        run(&rig, &format!("leaseq put jobs --whole {input}")).fails(1, "standard input");
    }
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_change_whose_result_cannot_be_printed_says_that_it_was_made() {
    let rig = with_a_message();
    run(&rig, "leaseq put jobs a >/dev/full").fails(1, "stored all the same");
    let lines = "x\n".repeat(25_000);
    Ran::of(&mut rig.shell("leaseq put jobs >/dev/full"), lines.as_bytes())
        .fails(1, "all of the input is stored: 25000 messages");
    run(&rig, "leaseq purge jobs >/dev/full").fails(1, "purged 25002 all the same");
    assert_eq!(run(&rig, "leaseq stats missing 2>/dev/full").code, Some(1));
}

#[test]
fn input_that_does_not_block_is_waited_for() {
    let rig = with_a_message();
    let (reader, mut writer) = io::pipe().unwrap();
    ioctl_fionbio(&reader, true).unwrap();
    let mut command = rig.command("put jobs");
    command.stdin(reader);
    let mut put = Running::start(command);
    // After each id the command reads an empty pipe.
    for _ in 0..20 {
        writer.write_all(b"line\n").unwrap();
        put.line();
    }
    drop(writer);
    assert_eq!((put.wait(), rig.counts()), (Some(0), [21, 0, 0, 0]));
}

#[test]
fn output_that_does_not_block_is_waited_for() {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    let payload = vec![b'x'; 4 << 20];
    rig.feed("put jobs --whole", &payload).text();
    let (mut reader, writer) = io::pipe().unwrap();
    ioctl_fionbio(&writer, true).unwrap();
    let mut command = rig.command("get jobs --raw --ack");
    let mut get = command.stdout(writer).stderr(Stdio::inherit()).spawn().unwrap();
    drop(command);
    eventually("the pipe was written to", || ioctl_fionread(&reader).unwrap() > 0);
    let mut printed = Vec::new();
    reader.read_to_end(&mut printed).unwrap();
    assert!(get.wait().unwrap().success() && printed == payload);
}

#[test]
fn warnings_reach_standard_error_though_the_variable_is_empty() {
    let rig = with_a_message();
    rig.run("declare jobs --max-attempts 1").text();
    let mut work = rig.command("work jobs --until-empty -- false");
    work.env("LEASEQ_LOG", "").stderr(File::create(rig.path("log")).unwrap());
    assert_eq!(Ran::of(&mut work, b"").code, Some(1));
    assert!(fs::read_to_string(rig.path("log")).unwrap().contains("WARN"));
    Ran::of(rig.command("stats").env("LEASEQ_LOG", "off\r\n"), b"").text();
    Ran::of(rig.command("stats").env("LEASEQ_LOG", "loud"), b"").fails(2, "LEASEQ_LOG");
}
