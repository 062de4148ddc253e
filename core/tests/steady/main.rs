//! A long mixed load, under which nothing may grow. One test, since the whole process is measured.
//!
//! `LEASEQ_SECONDS=900 cargo test -p leaseq --test steady -- --ignored --nocapture`

#![cfg(target_os = "linux")]

mod gauges;
#[path = "../heap/mod.rs"]
mod heap;
mod load;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, thread};

use leaseq::Durability;

use gauges::{GAUGES, Gauge};
use load::Load;

/// The first part warms up, the second is the baseline, and the later ones are held to it.
const PARTS: usize = 5;
const SAMPLES_IN_PART: usize = 120;

#[test]
#[ignore = "runs for LEASEQ_SECONDS, by default 15 minutes"]
fn a_mixed_load_leaves_memory_disk_mappings_and_files_flat() {
    let seconds = env::var("LEASEQ_SECONDS").map_or(900, |seconds| seconds.parse().unwrap());
    let interval = Duration::from_secs(seconds) / (PARTS * SAMPLES_IN_PART) as u32;
    let root = tempfile::tempdir().unwrap();
    let loads = [Durability::Process, Durability::Disk]
        .map(|mode| Load::new(&root.path().join(format!("{mode:?}")), mode));
    let mut samples = Vec::with_capacity(PARTS * SAMPLES_IN_PART);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let threads = loads.each_ref().map(|load| scope.spawn(|| load.run(&is_over)));
        let start = Instant::now();
        for count in 1..=samples.capacity() as u32 {
            thread::sleep((interval * count).saturating_sub(start.elapsed()));
            samples.push(GAUGES.each_ref().map(|gauge| (gauge.read)(root.path())));
            if threads.iter().any(|thread| thread.is_finished()) {
                break;
            }
        }
        is_over.store(true, SeqCst);
    });
    loads.iter().for_each(Load::check);

    println!("{:<16}median and peak in each fifth of the run", "");
    let has_grown = |&(index, gauge): &(usize, &Gauge)| {
        !is_flat(gauge, samples.iter().map(|sample| sample[index]).collect())
    };
    let grown: Vec<_> = GAUGES.iter().enumerate().filter(has_grown).map(|one| one.1.name).collect();
    assert!(grown.is_empty(), "these have grown: {grown:?}");
}

/// Judges by medians, since a peak tells only how long a busy machine kept some thread waiting.
fn is_flat(gauge: &Gauge, mut readings: Vec<u64>) -> bool {
    print!("{:<16}", gauge.name);
    let median = |part: &mut [u64]| {
        part.sort_unstable();
        print!("{:>10} {:<10}", part[part.len() / 2], part[part.len() - 1]);
        part[part.len() / 2]
    };
    let medians: Vec<u64> = readings.chunks_mut(SAMPLES_IN_PART).map(median).collect();
    println!();
    medians[2..].iter().all(|&median| median <= medians[1] + gauge.noise)
}
