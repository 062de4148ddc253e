//! A directory's files as the system sees them, those that are deleted but still mapped included.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use super::device::SECTOR_BYTES;

/// The bytes that are allocated to the files in `dir`.
pub(crate) fn listed_bytes(dir: &Path) -> Result<f64> {
    Ok(listed(dir)?.values().sum())
}

/// As [`listed_bytes`], with the deleted files whose blocks this process keeps by mapping them.
/// `None` if the system does not list mappings.
pub(crate) fn used_bytes(dir: &Path) -> Result<Option<f64>> {
    let mut files = listed(dir)?;
    let Some(mappings) = mappings(dir) else { return Ok(None) };
    for Mapping { addresses, inode, .. } in mappings.iter().filter(|mapping| mapping.is_deleted) {
        // Only root may follow this link. For others the mapping's length stands in, holes included.
        let link = format!("/proc/self/map_files/{:x}-{:x}", addresses.start, addresses.end);
        let bytes = match fs::metadata(link) {
            Ok(file) if file.ino() == *inode => allocated(&file),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                addresses.len() as f64
            }
            // It has been unmapped meanwhile.
            _ => continue,
        };
        files.insert(*inode, bytes);
    }
    Ok(Some(files.values().sum()))
}

/// Takes the synced pages of the files in `dir` out of memory, as the kernel does when it is short.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "advice on mappings that the engine owns")]
pub(crate) fn evict(dir: &Path) -> Result<()> {
    for Mapping { addresses, .. } in mappings(dir).unwrap_or_default() {
        let start = std::ptr::without_provenance_mut(addresses.start);
        // SAFETY: this advice changes no contents, whatever is mapped at these addresses by now.
        unsafe { libc::madvise(start, addresses.len(), libc::MADV_PAGEOUT) };
    }
    for entry in fs::read_dir(dir)? {
        if let Ok(file) = fs::File::open(entry?.path()) {
            rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?;
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn evict(_dir: &Path) -> Result<()> {
    Ok(())
}

/// By inode, so that a file which is renamed or deleted during the count is counted once.
fn listed(dir: &Path) -> Result<HashMap<u64, f64>> {
    let files = fs::read_dir(dir)?.filter_map(|entry| entry.ok()?.metadata().ok());
    Ok(files.map(|file| (file.ino(), allocated(&file))).collect())
}

fn allocated(file: &Metadata) -> f64 {
    file.blocks() as f64 * SECTOR_BYTES
}

struct Mapping {
    addresses: Range<usize>,
    inode: u64,
    is_deleted: bool,
}

/// This process's mappings of files in `dir`.
fn mappings(dir: &Path) -> Option<Vec<Mapping>> {
    let (dir, text) = (dir.canonicalize().ok()?, fs::read("/proc/self/maps").ok()?);
    let parse = |line: &str| {
        let [addresses, _, _, _, inode, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (start, end) = addresses.split_once('-')?;
        let address = |hex| usize::from_str_radix(hex, 16).ok();
        Path::new(path.trim_start()).starts_with(&dir).then_some(Mapping {
            addresses: address(start)?..address(end)?,
            inode: inode.parse().ok()?,
            is_deleted: path.ends_with(" (deleted)"),
        })
    };
    Some(String::from_utf8_lossy(&text).lines().filter_map(parse).collect())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    #[expect(unsafe_code, reason = "a mapping")]
    fn a_deleted_file_is_in_use_once_until_it_is_unmapped() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("segment");
        fs::write(&path, [1; 64 << 10]).unwrap();
        // SAFETY: nothing changes the file's contents.
        let map = || unsafe { memmap2::Mmap::map(&fs::File::open(&path).unwrap()).unwrap() };
        let mappings = [map(), map()];
        let sizes =
            || (listed_bytes(dir.path()).unwrap(), used_bytes(dir.path()).unwrap().unwrap());
        assert_eq!(sizes(), (65_536.0, 65_536.0));
        fs::remove_file(&path).unwrap();
        assert_eq!(sizes(), (0.0, 65_536.0));
        drop(mappings);
        assert_eq!(sizes(), (0.0, 0.0));
    }
}
