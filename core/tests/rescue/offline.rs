//! A sound directory that nobody has open.

use std::fs::{self, Permissions};
use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;

use leaseq::rescue::{self, Stage};
use leaseq::{Engine, ErrorKind, Message, Nack, StreamSpec};

use crate::site::{COUNT, Site, contents, numbers};

#[test]
fn read_only_directory_is_copied_for_the_owner_alone() {
    let site = Site::filled();
    let before = contents(&site.data);
    let set_mode = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    before.keys().for_each(|file| set_mode(file, 0o444));
    set_mode(&site.data, 0o555);
    let mut steps = Vec::new();
    let copied = rescue::backup(&site.data, &site.copy, |step| steps.push(step));
    let salvaged = rescue::salvage(&site.data, site.copy.with_file_name("saved"), |_| {});
    set_mode(&site.data, 0o755);

    let (copied, files) = (copied.unwrap(), contents(&site.copy));
    assert_eq!(copied.files, files.len() as u64);
    assert_eq!(copied.bytes, files.values().map(|bytes| bytes.len() as u64).sum::<u64>());
    for path in files.keys().chain([&site.copy]) {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
    }
    for stage in [Stage::Copying, Stage::Checking] {
        let done = steps.iter().filter(|it| it.stage == stage).map(|it| it.done_bytes);
        assert!(done.clone().is_sorted() && done.clone().count() > 5);
        assert_eq!(done.max(), Some(steps[0].total_bytes));
    }
    assert_eq!(numbers(&Engine::open(&site.copy).unwrap(), "jobs"), Vec::from_iter(0..COUNT));
    assert_eq!(salvaged.unwrap().messages, COUNT);
    assert!(contents(&site.data) == before);
}

#[test]
fn target_that_is_in_use_or_inside_the_source_is_refused_untouched() {
    let site = Site::filled();
    fs::create_dir(&site.copy).unwrap();
    fs::write(site.copy.join("leaseq.notes"), "mine").unwrap();
    let before = (contents(&site.data), contents(&site.copy));
    for to in [site.copy.clone(), site.data.clone(), site.data.join("a/b")] {
        let backup = rescue::backup(&site.data, &to, |_| {}).unwrap_err();
        let salvage = rescue::salvage(&site.data, &to, |_| {}).unwrap_err();
        assert_eq!((backup.kind(), salvage.kind()), (ErrorKind::Invalid, ErrorKind::Invalid));
    }
    assert!((contents(&site.data), contents(&site.copy)) == before);
}

#[test]
fn source_that_is_missing_empty_or_open_is_refused() {
    let site = Site::empty();
    let refusal = || rescue::backup(&site.data, &site.copy, |_| {}).unwrap_err().kind();
    assert_eq!(refusal(), ErrorKind::Io);
    fs::create_dir(&site.data).unwrap();
    assert_eq!(refusal(), ErrorKind::Invalid);
    let _engine = site.open(4096);
    assert_eq!(refusal(), ErrorKind::Locked);
    assert!(!site.copy.exists());
}

#[test]
fn copy_gives_out_no_id_that_its_source_does() {
    let site = Site::filled();
    rescue::backup(&site.data, &site.copy, |_| {}).unwrap();
    let [source, copy] = [&site.data, &site.copy]
        .map(|path| Engine::open(path).unwrap().queue("jobs").unwrap().enqueue("a").unwrap().id());
    assert!(source < copy);
}

#[test]
fn inspect_lists_each_record_with_its_place_and_subject() {
    let site = Site::empty();
    let engine = Engine::open(&site.data).unwrap();
    let jobs = engine.declare(leaseq::QueueSpec::new("jobs")).unwrap();
    let sent = jobs.enqueue_batch([Message::new("a\x1b[2J"), Message::new("b")]).unwrap();
    jobs.nack(jobs.receive().unwrap().receipt(), Nack::DeadLetter("no\n".into())).unwrap();
    engine.declare_stream(StreamSpec::new("audit")).unwrap().append("c").unwrap();
    engine.close().unwrap();

    let mut entries = Vec::new();
    let keep = |entry: &rescue::Entry| {
        entries.push(entry.clone());
        ControlFlow::Continue(())
    };
    let verified = rescue::inspect(&site.data, keep, |_| {}).unwrap();
    let lines = entries.iter().map(|it| format!("{} {}", it.subject, it.kind)).collect::<Vec<_>>();
    let expected = "jobs declared, jobs message, jobs message, jobs leased, jobs changed, \
                    audit declared, audit event";
    assert_eq!((lines.join(", "), verified.records), (expected.into(), 7));
    assert!(entries[1].summary.contains(&sent[0].id().to_string()));
    assert!(entries.iter().all(|entry| !entry.summary.contains(char::is_control)));
    let (event, file) = (&entries[6], fs::read(&entries[6].file).unwrap());
    assert_eq!((file[event.offset as usize + 32], event.bytes), (b'c', 48));
}

#[test]
fn inspect_stops_when_it_is_told_to() {
    let mut seen = 0;
    let first = |_: &rescue::Entry| {
        seen += 1;
        ControlFlow::Break(())
    };
    let verified = rescue::inspect(&Site::filled().data, first, |_| {}).unwrap();
    assert_eq!((seen, verified.records), (1, COUNT + 1));
}
