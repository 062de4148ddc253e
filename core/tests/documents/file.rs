//! The file store across restarts, and with a damaged file.

use std::fs;
use std::path::Path;

use leaseq::document::FileStore;
use leaseq::{DocumentQueue, ErrorKind, Message, QueueSpec, QueueStore};

use crate::rig::{JOBS, drain, take};

/// Two copies, of which either will do.
const MARKS: std::ops::Range<usize> = 12..44;

fn open(directory: &Path) -> DocumentQueue<FileStore> {
    DocumentQueue::new(FileStore::open(directory).unwrap())
}

/// Makes a closed store, and returns its file up to the end of the last record.
fn store_of(directory: &Path, payloads: &[&str]) -> Vec<u8> {
    let queues = open(directory);
    queues.declare(QueueSpec::new(JOBS)).unwrap();
    for payload in payloads {
        queues.enqueue(JOBS, Message::new(payload)).unwrap();
    }
    drop(queues);
    let mut bytes = fs::read(directory.join("documents")).unwrap();
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
    bytes
}

#[test]
fn second_open_is_refused_until_the_last_clone_is_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let clone = FileStore::open(directory.path()).unwrap().clone();
    assert_eq!(FileStore::open(directory.path()).unwrap_err().kind(), ErrorKind::Locked);
    drop(clone);
    FileStore::open(directory.path()).unwrap();
}

#[test]
fn receipt_outlasts_a_restart_and_an_emptied_store_reuses_no_id() {
    let directory = tempfile::tempdir().unwrap();
    store_of(directory.path(), &["a"]);
    let lease = take(&open(directory.path()), 1).remove(0);
    assert!(open(directory.path()).ack(JOBS, lease.receipt()).unwrap());
    assert!(open(directory.path()).enqueue(JOBS, "b".into()).unwrap().id() > lease.id());
}

#[test]
fn file_stays_small_while_messages_pass_an_old_one() {
    let directory = tempfile::tempdir().unwrap();
    store_of(directory.path(), &["old"]);
    let (queues, payload) = (open(directory.path()), vec![7; 200_000]);
    for _ in 0..50 {
        queues.enqueue(JOBS, Message::new(&payload).priority(1)).unwrap();
        assert!(queues.ack(JOBS, take(&queues, 1)[0].receipt()).unwrap());
        assert!(fs::metadata(directory.path().join("documents")).unwrap().len() < 2 << 20);
    }
    drop(queues);
    assert_eq!(drain(&open(directory.path())), ["old"]);
}

#[test]
fn any_flipped_byte_or_cut_fails_the_open_and_changes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let (sound, path) = (store_of(directory.path(), &["a"]), directory.path().join("documents"));
    for offset in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[offset] ^= 1;
        for bytes in [&flipped, &sound[..offset]] {
            fs::write(&path, bytes).unwrap();
            if bytes.len() == sound.len() && MARKS.contains(&offset) {
                assert_eq!(drain(&open(directory.path())), ["a"]);
                continue;
            }
            let error = FileStore::open(directory.path()).unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NewerFormat), "{error}");
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
            assert_eq!(fs::read(&path).unwrap(), bytes);
        }
    }
}

#[test]
fn torn_write_is_dropped_and_written_over() {
    let directory = tempfile::tempdir().unwrap();
    let before = store_of(directory.path(), &["a"]);
    let after = store_of(directory.path(), &[&"torn".repeat(100)]);
    let torn = [&before, &after[before.len()..after.len() - 1]].concat();
    fs::write(directory.path().join("documents"), torn).unwrap();
    store_of(directory.path(), &["b"]);
    assert_eq!(drain(&open(directory.path())), ["a", "b"]);
}
