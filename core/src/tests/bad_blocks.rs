//! Reading from a disk that fails.

use std::io;

use rustix::io::Errno;

use crate::log::read_around_faults;

fn read_with(fault: Errno, buffer: &mut [u8]) -> io::Result<Vec<u64>> {
    read_around_faults(4096, buffer, |offset, part| {
        part.fill(7);
        let is_hit = (offset..offset + part.len() as u64).contains(&9000);
        if is_hit { Err(fault.into()) } else { Ok(()) }
    })
}

#[test]
fn media_error_costs_only_its_block() {
    let mut buffer = [1; 10_000];
    assert_eq!(read_with(Errno::IO, &mut buffer).unwrap(), [8192]);
    assert_eq!(buffer[..], [vec![7; 4096], vec![0; 4096], vec![7; 1808]].concat());
}

#[test]
fn other_errors_are_not_taken_for_damage() {
    assert!(read_with(Errno::NOMEM, &mut [1; 10_000]).is_err());
}
