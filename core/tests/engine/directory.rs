//! A directory that is deleted, shared with another host, only looked at, or somebody else's.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use leaseq::internal::open_unchanged;
use leaseq::{Durability, Engine, ErrorKind, Message, Page, rescue};

use crate::rig::{MODES, Rig, drain, eventually, numbered, secs};

#[test]
fn changes_fail_once_a_file_that_they_need_has_been_deleted() {
    type Harm = fn(&Rig);
    let harms: [Harm; 4] = [
        |rig| fs::remove_dir_all(&rig.dir).or_else(|_| fs::remove_dir_all(&rig.dir)).unwrap(),
        |rig| fs::remove_file(rig.dir.path().join("leaseq.mark")).unwrap(),
        |rig| fs::remove_file(&rig.segments()[0]).unwrap(),
        |rig| {
            let [checkpoint, copy] = ["leaseq.mark", "copy"].map(|name| rig.dir.path().join(name));
            fs::copy(&checkpoint, &copy).and_then(|_| fs::rename(copy, checkpoint)).unwrap();
        },
    ];
    for (mode, harm) in MODES.into_iter().flat_map(|mode| harms.map(|harm| (mode, harm))) {
        let rig = Rig::with(|options| options.durability(mode).flush_interval(secs(3600)));
        let (engine, jobs) = rig.jobs();
        harm(&rig);
        if mode == Durability::Disk {
            eventually(|| jobs.enqueue("x").is_err());
        }
        let error = jobs.enqueue("x").and_then(|_| engine.sync()).unwrap_err();
        assert!(error.to_string().contains("somebody has"), "{error}");
        assert_eq!(jobs.enqueue("y").unwrap_err().kind(), ErrorKind::Io);
    }
}

#[test]
fn an_idle_engine_notices_at_its_next_flush_that_its_directory_is_gone() {
    let rig = Rig::with(|options| options.flush_interval(secs(1) / 100));
    let engine = rig.open();
    eventually(|| fs::remove_dir_all(&rig.dir).is_ok());
    eventually(|| engine.queues().is_err());
}

/// On NFS, only the lock on a regular file reaches other hosts.
#[test]
fn the_lock_on_the_checkpoint_alone_keeps_others_out() {
    let rig = Rig::new();
    let checkpoint = || fs::File::open(rig.dir.path().join("leaseq.mark")).unwrap();
    for _new_and_then_old in 0..2 {
        let _engine = rig.open();
        assert!(checkpoint().try_lock_shared().is_err());
    }
    let other_host = checkpoint();
    other_host.try_lock().unwrap();
    assert_eq!(Engine::open(&rig.dir).unwrap_err().kind(), ErrorKind::Locked);
    assert_eq!(rescue::verify(&rig.dir, |_| {}).unwrap_err().kind(), ErrorKind::Locked);
    assert_eq!(open_unchanged(rig.dir.path()).unwrap_err().kind(), ErrorKind::Locked);
}

#[test]
fn looking_writes_nothing_and_shows_what_an_open_would() {
    let (rig, backup, crashed) = (Rig::new(), Rig::new(), Rig::new());
    let (engine, jobs) = rig.jobs_with(|spec| spec.discard_expired(true));
    // The manual clock is years behind, so these have expired for whoever looks.
    jobs.enqueue_batch((0..5000).map(|_| Message::new("old").ttl(secs(1)))).unwrap();
    engine.sync().unwrap();
    (0..300).for_each(|number| _ = jobs.enqueue(numbered(number, 500)).unwrap());
    copy_files(&rig, crashed.dir.path());
    engine.backup(&backup.dir, |_| {}).unwrap();
    engine.close().unwrap();

    for rig in [rig, backup, crashed] {
        let before = rig.files();
        let [first, second] = [(); 2].map(|()| open_unchanged(rig.dir.path()).unwrap());
        assert_eq!(Engine::open(&rig.dir).unwrap_err().kind(), ErrorKind::Locked);
        let stats = first.queue("jobs").unwrap().stats().unwrap();
        assert_eq!((stats.ready, stats.discarded), (300, 5000));
        let last = second.queue("jobs").unwrap().peek(Page::first(999)).unwrap().pop().unwrap();
        assert_eq!(last.payload(), &numbered(299, 500));
        first.close().and(second.close()).unwrap();
        assert!(rig.files() == before);
    }
    let missing = Rig::new().dir.path().join("mistyped");
    assert!(open_unchanged(&missing).is_err() && !missing.exists());
}

/// As `cp` would.
pub(crate) fn copy_files(from: &Rig, to: &Path) {
    for (path, bytes) in from.files() {
        fs::write(to.join(path.file_name().unwrap()), bytes).unwrap();
    }
}

#[test]
#[ignore = "needs root: .ci/full-disk"]
fn as_root_new_files_get_the_owner_of_the_directory_or_of_its_checkpoint() {
    let owners = |rig: &Rig| -> Vec<_> {
        let files = rig.files().into_keys().map(|path| path.metadata().unwrap());
        files.map(|file| (file.uid(), file.gid(), file.mode() & 0o777)).collect()
    };
    let rig = Rig::new();
    chown(&rig.dir, Some(4321), Some(1234)).unwrap();
    rig.jobs().1.enqueue(numbered(0, 8)).unwrap();
    assert_eq!(owners(&rig), [(4321, 1234, 0o600); 3]);

    // A volume's root often stays root's, and lets the service write.
    chown(&rig.dir, Some(0), Some(0)).unwrap();
    rig.jobs().1.enqueue(numbered(1, 8)).unwrap();
    assert_eq!(owners(&rig), [(4321, 1234, 0o600); 4]);
    assert_eq!(drain(&rig.jobs().1), [0, 1]);
}

#[test]
fn a_closed_engine_that_is_kept_has_only_the_segments_of_its_payloads_mapped() {
    let rig = Rig::new();
    let mapped = || {
        let (maps, dir) = (fs::read_to_string("/proc/self/maps").unwrap(), rig.dir.path().to_str());
        let files = maps.lines().filter_map(|line| Some(line.split_once(dir?)?.1));
        files.collect::<std::collections::BTreeSet<_>>().len()
    };
    let (engine, jobs) = rig.jobs();
    (0..500).for_each(|number| _ = jobs.enqueue(numbered(number, 1000)).unwrap());
    let lease = jobs.receive().unwrap();
    assert!(mapped() > 5);
    engine.close().unwrap();
    // Its upkeep stands in if another test's thread was pinned at the close.
    let other = Rig::new();
    let _engine = other.open();
    crate::rig::eventually(|| mapped() == 1);
    assert_eq!(lease.payload(), &numbered(0, 1000));
}
