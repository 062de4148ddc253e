//! The signals that a worker is sent, and the dispositions and the mask that it inherits.

use std::os::unix::process::CommandExt;

use libc::{SIG_DFL, SIG_IGN};
use rustix::process::{Pid, Signal};

use super::processes::{
    Family, WAIT, assert_unspent, await_idle, block_every_signal, dispose, last_attempt, pids,
    send, state,
};
use super::script;
use crate::rig::{Ran, Rig, Running, eventually};

/// A worker that heeds `signal`, with a job that has printed its guard's id and its own.
fn start(rig: &Rig, options: &str, set_up: &str, signal: Signal) -> (Running, [Pid; 2]) {
    let mut command = script(rig, options, &format!("{set_up}\necho $PPID $$; {WAIT}"));
    dispose(&mut command, &[signal.as_raw()], SIG_DFL);
    let mut work = Running::start(command);
    let ids = pids(&work.line());
    (work, ids)
}

#[test]
fn signals_that_would_kill_the_worker_let_its_jobs_finish() {
    for signal in [Signal::HUP, Signal::USR1, Signal::USR2, Signal::ALARM, Signal::XCPU] {
        let rig = last_attempt(Rig::new());
        let (mut work, _) = start(&rig, "", "", signal);
        for _ in 0..2 {
            work.signal(signal);
            work.await_log("once running programs finish");
        }
        rig.write("go", "");
        assert_eq!(work.wait(), Some(0));
        assert_eq!(rig.counts(), [0; 4]);
    }
}

#[test]
fn sigquit_ends_the_jobs_at_once() {
    let rig = last_attempt(Rig::new());
    let (work, [_, program]) = start(&rig, "--grace 1h", "", Signal::QUIT);
    assert_eq!((work.stop(Signal::QUIT), state(program)), (Some(0), None));
    assert_unspent(&rig);
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let rig = last_attempt(Rig::serving(""));
    let mut command = rig.command("work jobs -- xargs echo");
    dispose(&mut command, &[libc::SIGHUP], SIG_IGN);
    let mut work = Running::start(command);
    assert_eq!(work.line(), "a");
    work.signal(Signal::HUP);
    await_idle(&rig);
    rig.run("put jobs b").text();
    assert_eq!(work.line(), "b");
}

#[test]
fn a_signal_to_every_process_spends_no_attempt() {
    for set_up in ["", "trap 'exit 1' TERM"] {
        let rig = last_attempt(Rig::new());
        let (work, [guard, program]) = start(&rig, "", set_up, Signal::TERM);
        work.signal(Signal::TERM);
        [guard, program].into_iter().for_each(|pid| send(pid, Signal::TERM));
        assert_eq!(work.wait(), Some(0));
        assert_unspent(&rig);
    }
}

#[test]
fn a_signal_that_reaches_the_program_first_spends_no_attempt() {
    let rig = last_attempt(Rig::new());
    let (work, [_, program]) = start(&rig, "", "", Signal::TERM);
    send(program, Signal::TERM);
    assert_eq!(work.stop(Signal::TERM), Some(0));
    assert_unspent(&rig);
}

#[test]
fn a_signal_to_the_program_alone_is_a_failed_attempt() {
    let rig = last_attempt(Rig::new());
    Ran::of(&mut script(&rig, "--until-empty", "kill 0"), b"").fails(1, "1 job failed for good");
    assert_eq!(rig.column("dead jobs", "reason"), ["sh ended with signal: 15 (SIGTERM)"]);
}

#[test]
fn a_job_that_signals_its_parent_stops_the_worker() {
    let rig = last_attempt(Rig::new());
    rig.run("put jobs b").text();
    Ran::of(&mut script(&rig, "", "kill $PPID"), b"").text();
    assert_unspent(&rig);
}

#[test]
fn ignored_and_blocked_signals_reach_no_job_and_disable_nothing() {
    let rig = last_attempt(Rig::serving(""));
    let mut command = rig.command("work jobs -- grep -E ^Sig(Blk|Ign) /proc/self/status");
    dispose(&mut command, &Vec::from_iter(1..=64), SIG_IGN);
    block_every_signal(&mut command);
    let mut work = Running::start(command);
    for line in [work.line(), work.line()] {
        let signals = u64::from_str_radix(line.split_once('\t').unwrap().1, 16).unwrap();
        // The C library keeps 32 to 34 for itself.
        assert_eq!(signals & !(0b111 << 31), 0, "{line}");
    }
    await_idle(&rig);
    assert_eq!(work.stop(Signal::TERM), Some(0));
}

#[test]
fn ctrl_z_stops_the_jobs_with_the_worker() {
    let rig = last_attempt(Rig::new());
    // `read` waits with no child, so that no process is ever caught between `vfork` and `exec`.
    let text = "mkfifo line; echo $$; read it <line";
    let mut command = script(&rig, "--until-empty", text);
    dispose(command.process_group(0), &[libc::SIGTSTP], SIG_DFL);
    let mut work = Running::start(command);
    let all = [Pid::from_child(&work.child), pids::<1>(&work.line())[0]];
    for _ in 0..2 {
        work.signal(Signal::TSTP);
        eventually("both stopped", || all.map(state) == [Some('T'); 2]);
        work.signal(Signal::CONT);
        eventually("both went on", || !all.map(state).contains(&Some('T')));
    }
    rig.write("line", "go\n");
    assert_eq!(work.wait(), Some(0));
    assert_eq!(rig.counts(), [0; 4]);
}

#[test]
fn a_job_that_ctrl_z_has_stopped_is_ended_with_its_lease() {
    let rig = last_attempt(Rig::new());
    rig.run("declare jobs --max-attempts 2").text();
    let mut command = script(&rig, "--visibility 3s", &Family::script(WAIT));
    dispose(command.process_group(0), &[libc::SIGTSTP], SIG_DFL);
    let mut work = Running::start(command);
    let family = Family::of(&mut work);
    work.signal(Signal::TSTP);
    eventually("the job was gone", || family.is_gone());
    work.signal(Signal::TERM);
    assert_eq!(work.stop(Signal::CONT), Some(0));
    assert_unspent(&rig);
}
