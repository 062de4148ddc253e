//! What the process holds.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::load::SEGMENT_BYTES;

pub(crate) struct Gauge {
    pub(crate) name: &'static str,
    /// Takes the directory that holds the engines' directories.
    pub(crate) read: fn(&Path) -> u64,
    /// By how much a median may rise without a leak. It does not depend on the length of the run.
    pub(crate) noise: u64,
}

const SEGMENT_KIB: u64 = SEGMENT_BYTES >> 10;

pub(crate) const GAUGES: [Gauge; 8] = [
    Gauge { name: "heap KiB", read: |_| crate::heap::bytes() as u64 >> 10, noise: 256 },
    Gauge { name: "resident KiB", read: |_| status("RssAnon:"), noise: 2048 },
    Gauge { name: "disk KiB", read: |root| allocated_bytes(root) >> 10, noise: 4 * SEGMENT_KIB },
    Gauge { name: "mapped KiB", read: mapped_kib, noise: 4 * SEGMENT_KIB },
    Gauge { name: "mapped files", read: |root| mapped_bytes(root).len() as u64, noise: 4 },
    Gauge { name: "all mappings", read: |_| maps().lines().count() as u64, noise: 8 },
    Gauge { name: "open files", read: open_files, noise: 0 },
    Gauge { name: "threads", read: |_| status("Threads:"), noise: 0 },
];

fn status(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let (_, rest) = status.split_once(field).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

fn open_files(_: &Path) -> u64 {
    fs::read_dir("/proc/self/fd").unwrap().count() as u64
}

/// A file that goes while it is being counted counts as nothing.
fn allocated_bytes(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(files) => files.map(|file| allocated_bytes(&file.unwrap().path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.blocks() * 512),
    }
}

fn maps() -> String {
    fs::read_to_string("/proc/self/maps").unwrap()
}

fn mapped_kib(root: &Path) -> u64 {
    mapped_bytes(root).iter().sum::<u64>() >> 10
}

/// The size of each mapping of a file under `root`. Deleted files count, and still take their blocks.
fn mapped_bytes(root: &Path) -> Vec<u64> {
    let size = |line: &str| {
        let mut addresses = line.split(['-', ' ']).map(|text| u64::from_str_radix(text, 16));
        let start = addresses.next().unwrap().unwrap();
        addresses.next().unwrap().unwrap() - start
    };
    let name = root.file_name().unwrap().to_str().unwrap();
    maps().lines().filter(|line| line.contains(name)).map(size).collect()
}
