//! The keep list: the segments that count although they are cold or lie before the head, and which of
//! their records do.

use std::io;

use bytes::{Buf, BufMut};
use twox_hash::XxHash3_64;

use super::position::Position;
use super::segment::{is_cold, number_in, numbered_name};
use super::segment_header::{open_block, seal_block};
use crate::storage::Storage;

const MAGIC: &[u8; 8] = b"leaseqKP";
/// The two copies lie in different blocks of the file system.
const BLOCK_BYTES: usize = 4096;

pub(crate) fn file_name(serial: u64) -> String {
    numbered_name(serial, "keep")
}

pub(crate) fn serial_of(file_name: &str) -> Option<u64> {
    number_in(file_name, "keep")
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KeepList {
    /// The log's head when the list was written. It stands in for a lost checkpoint.
    pub(crate) head: u64,
    /// In rising order.
    pub(crate) segments: Vec<u64>,
    /// Which records count, in bytes that only the log's users understand. `None` if damage has taken
    /// that knowledge, so that all do.
    pub(crate) live: Option<Vec<u8>>,
}

impl KeepList {
    /// The contents of its file.
    pub(crate) fn encode(&self, identity: u64, serial: u64) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_u64_le(self.segments.len() as u64);
        self.segments.iter().for_each(|&number| body.put_u64_le(number));
        body.extend(self.live.iter().flatten());
        let header = seal_block(MAGIC, |mut fields| {
            fields.put_u32_le(self.live.is_some().into());
            let checksum = XxHash3_64::oneshot(&body);
            for field in [identity, serial, self.head, body.len() as u64, checksum] {
                fields.put_u64_le(field);
            }
        });
        let mut copy = [&header[..], &body].concat();
        copy.resize(copy.len().next_multiple_of(BLOCK_BYTES), 0);
        copy.repeat(2)
    }

    /// The list in the file of `serial`, with the identity of its log. `None` if neither copy is sound.
    pub(crate) fn read(storage: &dyn Storage, serial: u64) -> io::Result<Option<(u64, Self)>> {
        let bytes = storage.read(&file_name(serial))?;
        let decode = |start| Self::decode(&bytes[start..], serial);
        Ok(decode(0).or_else(|| decode(bytes.len() / 2)))
    }

    fn decode(copy: &[u8], serial: u64) -> Option<(u64, Self)> {
        let (header, rest) = copy.split_first_chunk()?;
        let mut fields = open_block(MAGIC, header)?.1?;
        let has_live = fields.get_u32_le() != 0;
        let [identity, stated_serial, head, bytes, checksum] =
            [(); 5].map(|()| fields.get_u64_le());
        let body = rest.get(..usize::try_from(bytes).ok()?)?;
        let is_sound = stated_serial == serial
            && (1..=Position::LAST_SEGMENT).contains(&head)
            && XxHash3_64::oneshot(body) == checksum;
        is_sound.then(|| Some((identity, Self::decode_body(head, has_live, body)?)))?
    }

    pub(crate) fn decode_body(head: u64, has_live: bool, mut body: &[u8]) -> Option<Self> {
        let count = body.try_get_u64_le().ok()?;
        let segments: Vec<_> =
            (0..count).map(|_| body.try_get_u64_le().ok()).collect::<Option<_>>()?;
        let can_be_kept = |&number: &u64| match is_cold(number) {
            true => (1..=Position::LAST_SEGMENT).contains(&(number ^ Position::COLD)),
            false => (1..head).contains(&number),
        };
        (segments.is_sorted_by(|a, b| a < b) && segments.iter().all(can_be_kept)).then(|| Self {
            head,
            segments,
            live: has_live.then(|| body.into()),
        })
    }
}
