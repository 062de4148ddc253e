//! Recovery from arbitrary segment bytes.
//!
//! The input is a byte of choices, and then items. An item is a kind, a flags byte, a length byte and
//! that many bytes. Kind 0 overwrites a part of a file, kind 1 cuts one, and any other is a record with
//! a sound checksum, which joins the batch before it if the top bit of its flags is set.
//!
//! The open may refuse the directory as damaged. If it accepts it, the engine must work, and must open
//! again with the same contents. Where the choices say so the directory is salvaged first, which may be
//! refused too, and otherwise leaves a copy that opens.

#![no_main]

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leaseq::fuzz::{RawRecord, fuzz_write_log};
use leaseq::{Durability, Engine, ErrorKind, ManualClock, Message, Page, QueueSpec, Receive};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choices, mut rest)) = data.split_first() else { return };
    let (mut batches, mut wounds) = (Vec::<Vec<RawRecord<'_>>>::new(), Vec::new());
    while let [kind, flags, length, tail @ ..] = rest {
        let body;
        (body, rest) = tail.split_at(tail.len().min(usize::from(*length)));
        let record = (*kind, *flags & 0x3f, 1 + u32::from(flags >> 6 & 1), body);
        match batches.last_mut() {
            _ if *kind < 2 => wounds.push((*kind == 1, usize::from(*flags), body)),
            Some(batch) if flags & 0x80 != 0 => batch.push(record),
            _ => batches.push(vec![record]),
        }
    }

    // Syncs cost nothing in memory.
    let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let (path, clock) = (directory.path(), ManualClock::new());
    let options =
        Engine::options().durability(Durability::Process).segment_bytes(4096).clock(clock.clone());
    let queue = options.open(path).unwrap().declare(QueueSpec::new("q")).unwrap();
    queue.enqueue_batch([Message::new("a"), Message::new("b").group("g").dedupe_key("k")]).unwrap();
    drop(queue);
    fuzz_write_log(path, &batches, choices & 1 == 0).unwrap();
    wounds.into_iter().for_each(|(is_cut, file, bytes)| wound(path, is_cut, file, bytes));

    if choices & 4 != 0 {
        salvage(path);
    }
    match options.clone().skip_damage(choices & 2 != 0).open(path) {
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NewerFormat), "{error}")
        }
        Ok(engine) => {
            let before = contents(&engine);
            engine.close().unwrap();
            let engine = options.open(path).unwrap();
            assert_eq!(contents(&engine), before);
            exercise(&engine, &clock);
        }
    }
});

fn salvage(directory: &Path) {
    let to = tempfile::tempdir_in(directory.parent().unwrap()).unwrap();
    match leaseq::rescue::salvage(directory, &to, drop) {
        Ok(salvaged) => {
            assert_eq!(contents(&Engine::open(&to).unwrap()).len() as u64, salvaged.queues);
        }
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NewerFormat), "{error}")
        }
    }
}

/// The first two bytes say where.
fn wound(directory: &Path, is_cut: bool, file: usize, bytes: &[u8]) {
    let Some((offset, bytes)) = bytes.split_first_chunk() else { return };
    let mut files: Vec<PathBuf> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let file = fs::File::options().write(true).open(&files[file % files.len()]).unwrap();
    let offset = u64::from(u16::from_le_bytes(*offset) % 4200);
    if is_cut { file.set_len(offset) } else { file.write_all_at(bytes, offset) }.unwrap();
}

fn contents(engine: &Engine) -> Vec<String> {
    let all = Page::first(usize::MAX);
    let describe = |queue: leaseq::Queue| {
        format!("{queue:?} {:?} {:?}", queue.peek(all).unwrap(), queue.dead_letters(all).unwrap())
    };
    engine.queues().unwrap().into_iter().map(describe).collect()
}

fn exercise(engine: &Engine, clock: &ManualClock) {
    clock.advance(Duration::from_secs(3600));
    for queue in engine.queues().unwrap() {
        queue.redrive_all().unwrap();
        for lease in queue.receive_batch(Receive::up_to(100)).unwrap() {
            assert!(queue.ack(lease.receipt()).unwrap());
        }
        queue.purge().unwrap();
        assert_eq!(queue.stats().unwrap().bytes, 0);
    }
}
