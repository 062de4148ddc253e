//! Putting single damaged bytes right, where one would otherwise cost sound data with it.
//!
//! A segment's header holds the salt of all its records, and a record's header and lead say which
//! message, queue or batch it is. Each has a checksum, so one wrong byte can be found by trying every
//! value in every place. A payload is never guessed at: with so many places to try, a wrong guess would
//! sometimes pass.

use crate::error::Result;
use crate::log::format::frame::{ALIGN, HEADER_BYTES, Header, framed, kind};
use crate::log::format::segment;
use crate::log::format::segment_header::{self, SegmentHeader};
use crate::storage::Storage;

/// The places of a record that the guard covers, other than the guard and the checksum themselves.
const GUARDED: [std::ops::Range<usize>; 2] = [0..6, 12..24];
/// How much of a body without a payload is tried. A declaration has its settings and its name there.
const TRIED_BYTES: usize = 256;

/// Corrects every segment, and counts the bytes that it has changed. No guess is made in the body of a
/// record whose kind `has_payload`.
pub(crate) fn correct_all(storage: &dyn Storage, has_payload: fn(u8) -> bool) -> Result<u64> {
    let correct_file = |name: &str| {
        let (file, mut bytes) = (storage.open(name)?, storage.read(name)?);
        let changed = correct(&mut bytes, has_payload);
        changed.iter().try_for_each(|&at| file.write_at(at as u64, &bytes[at..=at]))?;
        file.sync().map(|()| changed.len() as u64)
    };
    let names = storage.list().map_err(|error| storage.error("list", "", error))?;
    let segments = names.iter().filter(|name| segment::number_of(name).is_some());
    segments
        .map(|name| correct_file(name).map_err(|error| storage.error("write", name, error)))
        .sum()
}

/// Corrects the contents of a segment, and returns the offsets of the bytes that it has changed.
fn correct(segment: &mut [u8], has_payload: fn(u8) -> bool) -> Vec<usize> {
    let header = |bytes: &[u8]| SegmentHeader::decode(bytes.first_chunk()?);
    let mut changed = Vec::new();
    let mut offset = segment_header::HEADER_BYTES as usize;
    if header(segment).is_none() {
        changed.extend(search(segment, 0..offset, |bytes| header(bytes).is_some()));
    }
    let Some(SegmentHeader { salt, .. }) = header(segment) else { return changed };
    let mut is_in_gap = false;
    while offset + HEADER_BYTES as usize <= segment.len() {
        let at = Candidate { salt, offset };
        // Only where a sound record ends is another known to start.
        if !is_in_gap && at.sound(segment).is_none() {
            changed.extend(at.correct(segment, has_payload));
        }
        let header = at.sound(segment);
        is_in_gap = header.is_none();
        offset += match header {
            Some(Header { kind: kind::END, .. }) => break,
            None | Some(Header { kind: kind::BATCH, .. }) => ALIGN as usize,
            Some(header) => framed(header.body_bytes as usize),
        };
    }
    changed
}

/// What may be a record.
#[derive(Clone, Copy)]
struct Candidate {
    salt: u64,
    offset: usize,
}

impl Candidate {
    /// Its stored words, its header and its body, if that fits.
    fn read(self, segment: &[u8]) -> Option<([u64; 2], Header, &[u8])> {
        let (first, rest) = segment[self.offset..].split_first_chunk()?;
        let (second, rest) = rest.split_first_chunk()?;
        let words = [u64::from_le_bytes(*first), u64::from_le_bytes(*second)];
        let header = Header::of(words);
        let body = rest.get(..header.body_bytes as usize).filter(|_| header.kind != 0)?;
        Some((words, header, if header.kind <= kind::BATCH { &[] } else { body }))
    }

    fn sound(self, segment: &[u8]) -> Option<Header> {
        let (words, header, body) = self.read(segment)?;
        let words_over = |body| header.words(self.salt, self.offset as u32, body);
        // The first word needs only the lead, and spares most candidates the hashing of their body.
        let is_sound =
            words_over(&body[..body.len().min(8)])[0] == words[0] && words_over(body) == words;
        is_sound.then_some(header)
    }

    fn correct(self, segment: &mut [u8], has_payload: fn(u8) -> bool) -> Option<usize> {
        let mut places = GUARDED;
        if let Some((words, header, body)) = self.read(segment) {
            let right = header.words(self.salt, self.offset as u32, body);
            let [stored_bytes, right_bytes] =
                [words, right].map(|words| words.map(u64::to_le_bytes).concat());
            let mut wrong =
                (0..stored_bytes.len()).filter(|&index| stored_bytes[index] != right_bytes[index]);
            if let (Some(index), None) = (wrong.next(), wrong.next()) {
                segment[self.offset + index] = right_bytes[index];
                return Some(self.offset + index);
            }
            if words[0] == right[0] {
                // The guard holds, so the wrong byte lies behind the lead.
                let tried_bytes =
                    if has_payload(header.kind) { 0 } else { body.len().min(TRIED_BYTES) };
                places = [0..0, GUARDED[1].end..HEADER_BYTES as usize + tried_bytes];
            }
        }
        let places = places.into_iter().flatten().map(|place| self.offset + place);
        search(segment, places, |bytes| self.sound(bytes).is_some())
    }
}

/// Changes the first of `places` at which some value makes `bytes` sound.
fn search(
    bytes: &mut [u8],
    places: impl IntoIterator<Item = usize>,
    is_sound: impl Fn(&[u8]) -> bool,
) -> Option<usize> {
    for place in places {
        let stored = *bytes.get(place)?;
        for value in (0..=u8::MAX).filter(|&value| value != stored) {
            bytes[place] = value;
            if is_sound(bytes) {
                return Some(place);
            }
        }
        bytes[place] = stored;
    }
    None
}
