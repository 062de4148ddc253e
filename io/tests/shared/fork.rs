//! A process forks while it has the directory open.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use futures_lite::future::block_on;
use leaseq::internal::{Delay, Mutex};
use leaseq::{AsyncStore, QueueStore};

use crate::{Process, open, take, wait_until};

fn fork(child: impl FnOnce()) -> libc::pid_t {
    // SAFETY: the child runs `child` and exits.
    let id = unsafe { libc::fork() };
    if id == 0 {
        // SAFETY: it takes no pointer. It ends a child that hangs.
        unsafe { libc::alarm(60) };
        let has_failed = catch_unwind(AssertUnwindSafe(child)).is_err();
        // SAFETY: it takes no pointer.
        unsafe { libc::_exit(has_failed.into()) }
    }
    id
}

fn status(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    status
}

/// Runs `test` in a process that has no other test's threads.
fn alone(name: &str, test: impl FnOnce(&Path)) {
    if let Some(root) = env::var_os("ROLE") {
        return test(root.as_ref());
    }
    let root = tempfile::tempdir().unwrap();
    assert!(Process::start(name, root.path()).0.wait().unwrap().success());
}

#[test]
fn a_child_attaches_anew_and_its_drop_leaves_the_owner_alone() {
    alone("fork::a_child_attaches_anew_and_its_drop_leaves_the_owner_alone", |root| {
        let engine = open(root);
        let child = fork(|| {
            engine.enqueue("jobs", "from the child".into()).unwrap();
            assert!(!engine.is_owner());
            engine.close().unwrap();
        });
        assert_eq!((status(child), status(fork(|| engine.close().unwrap()))), (0, 0));
        assert_eq!(take(&open(root)).payload(), "from the child");
        assert!(engine.is_owner());
    });
}

#[test]
fn a_child_takes_over_from_its_killed_parent_and_keeps_none_of_its_sockets() {
    const TEST: &str =
        "fork::a_child_takes_over_from_its_killed_parent_and_keeps_none_of_its_sockets";
    if let Some(root) = env::var_os("ROLE") {
        let (root, engine) = (Path::new(&root), open(Path::new(&root).join("data")));
        // This starts the threads of the timer and the pool, which the child lacks.
        let use_threads = || {
            block_on(Delay::new(Duration::from_millis(1)));
            block_on(AsyncStore::new(engine.clone()).schedules()).unwrap();
        };
        use_threads();
        take(&engine);
        fork(|| {
            wait_until(|| root.join("go on").exists());
            wait_until(|| engine.is_owner());
            use_threads();
            engine.enqueue("jobs", "from the heir".into()).unwrap();
            engine.close().unwrap();
            fs::write(root.join("done"), "").unwrap();
        });
        engine.enqueue("jobs", "forked".into()).unwrap();
        thread::sleep(crate::PATIENCE);
        return;
    }
    let root = tempfile::tempdir().unwrap();
    let (parent, data) = (Process::start(TEST, root.path()), root.path().join("data"));
    wait_until(|| data.join("leaseq.sock").exists());
    let attached = open(&data);
    attached.enqueue("jobs", "fork now".into()).unwrap();
    wait_until(|| attached.stats("jobs").unwrap().enqueued == 2);
    drop(parent);
    wait_until(|| attached.is_owner());
    assert_eq!(take(&attached).payload(), "forked");
    drop(attached);

    fs::write(root.path().join("go on"), "").unwrap();
    wait_until(|| root.path().join("done").exists());
    assert_eq!(take(&open(&data)).payload(), "from the heir");
}

#[test]
fn a_child_that_was_forked_while_threads_waited_for_locks_can_use_its_own() {
    alone("fork::a_child_that_was_forked_while_threads_waited_for_locks_can_use_its_own", |root| {
        let _engine = open(root);
        let locks = || Arc::new([(); 64].map(|()| Mutex::new(0)));
        let contend = |locks: &Arc<[Mutex<u32>; 64]>, rounds: usize| {
            let run = |first: usize| {
                let locks = locks.clone();
                thread::spawn(move || {
                    for round in first..first + rounds {
                        let mut count = locks[round / 8 % 64].lock();
                        thread::sleep(Duration::from_micros(20));
                        *count += 1;
                    }
                })
            };
            (0..32).map(|index| run(index * 16)).collect::<Vec<_>>()
        };
        let parents = locks();
        let held: Vec<_> = parents.iter().map(Mutex::lock).collect();
        let waiting = contend(&parents, 1);
        thread::sleep(Duration::from_millis(100));
        let child = fork(|| {
            let own = locks();
            contend(&own, 512).into_iter().for_each(|it| it.join().unwrap());
            assert!(own.iter().all(|it| *it.lock() == 256));
        });
        drop(held);
        waiting.into_iter().for_each(|it| it.join().unwrap());
        assert_eq!(status(child), 0);
    });
}
