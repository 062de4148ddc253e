//! Preallocation, the hook for threads, and spinning.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::{env, thread};

use leaseq::{Engine, ErrorKind, Receive};

use crate::{PATIENCE, Rig, SECOND};

/// True in a process that runs only `test`. Any other starts one, and fails if that does.
pub(crate) fn is_alone(test: &str) -> bool {
    const ALONE: &str = "LEASEQ_TEST_IS_ALONE";
    if env::var_os(ALONE).is_some() {
        return true;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args(["--exact", test]).env(ALONE, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
    false
}

#[test]
fn preallocated_files_stay_while_idle_and_go_at_the_close() {
    let rig = Rig::with(|options| options.preallocate(8 << 20));
    let is_pooled = |name: &std::ffi::OsStr| name.to_string_lossy().ends_with(".free");
    let pooled = || {
        rig.dir
            .path()
            .read_dir()
            .unwrap()
            .filter(|it| is_pooled(&it.as_ref().unwrap().file_name()))
            .count()
    };
    for _ in 0..20 {
        rig.clock.advance(SECOND);
        rig.keep_up();
    }
    assert!(pooled() >= 6 && rig.engine.log_stats().disk_bytes >= 8 << 20);
    rig.engine.close().unwrap();
    assert_eq!(pooled(), 0);
}

#[test]
fn preallocation_takes_no_room_from_messages_under_a_limit() {
    let fitting = |bytes| {
        let rig = Rig::with(|options| options.max_disk_bytes(4 << 20).preallocate(bytes));
        let count = (0..).take_while(|_| rig.jobs.enqueue(&[7; 4000]).is_ok()).count();
        assert!(rig.engine.log_stats().disk_bytes <= 4 << 20);
        count
    };
    assert!(fitting(2 << 20) * 100 >= fitting(0) * 98);
    let dir = tempfile::tempdir().unwrap();
    let error =
        Engine::options().max_disk_bytes(4 << 20).preallocate(3 << 20).open(&dir).unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("half"), "{error}");
}

#[test]
fn hook_has_run_on_each_thread_when_the_open_returns() {
    let (dir, names) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let seen = names.clone();
    let hook = move || seen.lock().unwrap().push(thread::current().name().unwrap().to_owned());
    let _engine = Engine::options().on_thread_start(hook).open(&dir).unwrap();
    let mut names = names.lock().unwrap().clone();
    names.sort();
    assert_eq!(
        names,
        ["leaseq-alarms", "leaseq-prepare", "leaseq-reclaim", "leaseq-sync", "leaseq-ticks"]
    );
}

#[test]
fn hook_that_panics_fails_the_open_and_frees_the_directory() {
    let dir = tempfile::tempdir().unwrap();
    let hook = || std::panic::resume_unwind(Box::new(()));
    let error = Engine::options().on_thread_start(hook).open(&dir).unwrap_err();
    assert!(error.to_string().contains("on_thread_start"), "{error}");
    Engine::open(&dir).unwrap();
}

#[test]
fn spinning_receive_polls_without_being_woken_and_ends_with_its_time() {
    struct Counted;
    impl Wake for Counted {
        fn wake(self: Arc<Self>) {}
    }
    let rig = Rig::new();
    assert!(rig.jobs.receive_batch(Receive::up_to(1).spin(SECOND / 200)).unwrap().is_empty());

    // A future that slept would have left its waker with the queue.
    let counted = Arc::new(Counted);
    let waker = Waker::from(counted.clone());
    let mut future = Box::pin(rig.jobs.receive_batch_async(Receive::up_to(1).spin(PATIENCE)));
    let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
    assert!((0..100).all(|_| poll().is_pending()) && Arc::strong_count(&counted) == 2);
    rig.jobs.enqueue("a").unwrap();
    assert!(poll().is_ready());

    thread::scope(|scope| {
        let receiver = scope
            .spawn(|| rig.jobs.receive_batch(Receive::up_to(1).spin(SECOND / 200).wait(PATIENCE)));
        thread::sleep(SECOND / 50);
        rig.jobs.enqueue("b").unwrap();
        assert_eq!(receiver.join().unwrap().unwrap().len(), 1);
    });
}
