//! Copying a directory that has kept and cold segments, and damage to each of its files.

use std::fs;
use std::path::PathBuf;

use super::{Site, ack_next, declare, numbers, pass_traffic, payload};
use crate::rescue::{backup, salvage, verify};
use crate::{Engine, ErrorKind};

/// The numbers from 10 to 99 wait in kept segments, and 100 in a cold one.
fn with_cold_data() -> (Site, Engine) {
    let site = Site::new();
    let engine = site.open();
    let jobs = declare(&engine, "jobs");
    (0..100).for_each(|number| _ = jobs.enqueue(payload(number)).unwrap());
    ack_next(&jobs, 10);
    pass_traffic(&engine, 100);
    jobs.enqueue(payload(100)).unwrap();
    pass_traffic(&engine, 100);
    engine.reclaim_manually().unwrap();
    assert_eq!([".cold", ".keep"].map(|extension| site.files(extension).len()), [1, 1]);
    (site, engine)
}

fn closed() -> Site {
    let (site, engine) = with_cold_data();
    engine.close().unwrap();
    site
}

fn first(site: &Site, extension: &str) -> PathBuf {
    site.directory.path().join(site.files(extension).into_keys().next().unwrap())
}

fn flip(path: &PathBuf, offset: impl Fn(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let offset = offset(bytes.len());
    bytes[offset] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// What "jobs" holds once damage has been skipped, which a salvage and later opens must find too.
fn after_skipping(site: &Site) -> Vec<u64> {
    let before = site.files("");
    assert_eq!(site.open_with(&site.options).unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(site.files(""), before);
    assert!(!verify(&site.directory, |_| {}).unwrap().damage.is_empty());
    let saved = Site::new();
    salvage(&site.directory, &saved.directory, |_| {}).unwrap();

    let engine = site.open_with(&site.options.clone().skip_damage(true)).unwrap();
    let held = numbers(&engine.queue("jobs").unwrap());
    engine.close().unwrap();
    for site in [&saved, site, site] {
        let engine = site.open();
        assert_eq!(numbers(&engine.queue("jobs").unwrap()), held);
        pass_traffic(&engine, 100);
        engine.reclaim_manually().and(engine.close()).unwrap();
    }
    held
}

#[test]
fn backups_have_the_kept_and_the_cold_segments() {
    let ((site, engine), live, offline) = (with_cold_data(), Site::new(), Site::new());
    engine.backup(&live.directory, |_| {}).and(engine.close()).unwrap();
    backup(&site.directory, &offline.directory, |_| {}).unwrap();
    for copy in [live, offline] {
        assert!(numbers(&copy.open().queue("jobs").unwrap()).into_iter().eq(10..=100));
    }
}

#[test]
fn either_copy_of_the_keep_list_is_enough() {
    for (half, offset) in [(0, 20), (0, 70), (1, 20), (1, 70)] {
        let site = closed();
        flip(&first(&site, ".keep"), |size| size / 2 * half + offset);
        assert!(numbers(&site.open().queue("jobs").unwrap()).into_iter().eq(10..=100));
    }
}

#[test]
fn without_its_keep_list_a_directory_loses_nothing_and_delivers_some_again() {
    let (damaged, missing, with_checkpoint) = (closed(), closed(), closed());
    (0..2).for_each(|half| flip(&first(&damaged, ".keep"), |size| size / 2 * half + 70));
    for site in [&missing, &with_checkpoint] {
        fs::remove_file(first(site, ".keep")).unwrap();
    }
    fs::remove_file(first(&with_checkpoint, ".mark")).unwrap();
    for site in [damaged, missing, with_checkpoint] {
        let held = after_skipping(&site);
        assert!(held.ends_with(&Vec::from_iter(10..=100)), "{held:?}");
    }
}

#[test]
fn keep_list_stands_in_for_a_lost_checkpoint() {
    let site = closed();
    fs::remove_file(first(&site, ".mark")).unwrap();
    assert!(after_skipping(&site).into_iter().eq(10..=100));
}

#[test]
fn damage_to_a_cold_or_a_kept_segment_costs_only_what_it_hit() {
    let site = closed();
    fs::remove_file(first(&site, ".cold")).unwrap();
    assert!(after_skipping(&site).into_iter().eq(10..100));

    let site = closed();
    flip(&first(&site, ".log"), |size| size / 2);
    assert_eq!(after_skipping(&site).len(), 90);
}

#[test]
fn drop_in_a_kept_segment_never_counts_for_a_later_queue() {
    let site = Site::new();
    let engine = site.open();
    declare(&engine, "busy");
    let jobs = declare(&engine, "jobs");
    declare(&engine, "dropped");
    engine.drop_queue("dropped").unwrap();
    (0..100).for_each(|number| _ = jobs.enqueue(payload(number)).unwrap());
    pass_traffic(&engine, 200);
    engine.reclaim_manually().and(engine.close()).unwrap();

    let engine = site.open();
    declare(&engine, "later").enqueue(payload(7)).and(engine.close()).unwrap();
    fs::remove_file(first(&site, ".keep")).unwrap();
    let engine = site.open_with(&site.options.clone().skip_damage(true)).unwrap();
    assert_eq!(numbers(&engine.queue("later").unwrap()), [7]);
}
