//! Emptying segments: copying their live records to a cold one, and pointing the subjects there.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::inventory::Inventory;
use super::keys::{Family, Keys, place_key};
use super::sheet::Sheet;
use super::sieve::Sieve;
use super::subject::{Move, Subjects, finish};
use super::walk::walk;
use crate::error::{ErrorKind, Result};
use crate::log::{BLOCK_BYTES, ColdWriter, Log, Position};
use crate::sync::shim::{Ordering::SeqCst, fence, pin};

/// How many records a subject is shown under one hold of its lock.
const SLICE_MOVES: usize = 128;

/// One copy to make.
#[derive(Clone, Copy)]
struct Pick {
    from: Position,
    subject: u32,
    /// With a count of one.
    keys: Keys,
}

/// Empties as many of `victims` as there is room for, from the front. Their shares have been refreshed.
/// It calls `rest` every few microseconds, with no subject locked.
pub(super) fn evacuate<S: Subjects>(
    log: &Log,
    subjects: &S,
    inventory: &mut Inventory,
    victims: &[u64],
    rest: &mut dyn FnMut(),
) -> Result<()> {
    let mut movable: BTreeSet<_> = victims.iter().copied().collect();
    let mut sieve = Sieve::new(inventory, |segment| movable.contains(&segment));
    for ((segment, number, _), keys) in sieve.sets().filter(|it| it.0.2 == Family::Numbered) {
        if subjects.numbered(number).is_some_and(|subject| !subject.can_move(keys.pages())) {
            movable.remove(&segment);
        }
    }
    let victims = victims.iter().filter(|victim| movable.contains(victim));
    let picked = victims.map(|&victim| Ok((victim, pick::<S>(log, &mut sieve, victim, rest)?)));
    let mut picked = picked.collect::<Result<Vec<_>>>()?;
    let cold = loop {
        let bytes = picked.iter().flat_map(|it| &it.1).map(|it| u64::from(it.keys.bytes)).sum();
        if bytes == 0 {
            break None;
        }
        let size = |number| log.segments.get(number, &pin()).map_or(0, |it| it.size().into());
        let freed_bytes: u64 =
            picked.iter().map(|it| u64::next_multiple_of(size(it.0), BLOCK_BYTES)).sum();
        if ColdWriter::file_bytes(bytes).next_multiple_of(BLOCK_BYTES) >= freed_bytes {
            correct_estimates(inventory, picked);
            return Ok(());
        }
        match (bytes <= ColdWriter::MOST_BYTES).then(|| log.create_cold(bytes)) {
            Some(Ok(cold)) => break Some(cold),
            Some(Err(error)) if error.kind() != ErrorKind::Full => return Err(error),
            _ => picked.truncate(picked.len() / 2),
        }
    };
    picked.sort_by_key(|it| it.0);
    let (emptied, picks): (Vec<_>, Vec<_>) = picked.into_iter().unzip();
    if let Some(cold) = cold {
        let moves = copy::<S>(log, inventory, cold, picks.into_iter().flatten(), rest)?;
        follow(log, subjects, moves, rest)?;
    }
    inventory.remove_segments(&emptied);
    Ok(())
}

/// Gives segments that were not worth emptying after all their exact shares, so that no plan tries again.
fn correct_estimates(inventory: &mut Inventory, mut picked: Vec<(u64, Vec<Pick>)>) {
    picked.sort_by_key(|it| it.0);
    inventory.remove_segments(&picked.iter().map(|it| it.0).collect::<Vec<_>>());
    for (segment, picks) in picked {
        let mut sheet = Sheet::default();
        picks.into_iter().for_each(|pick| sheet.add(pick.subject, pick.keys));
        sheet.into_shares(segment).for_each(|(subject, share)| inventory.add(subject, share));
    }
}

fn pick<S: Subjects>(
    log: &Log,
    sieve: &mut Sieve,
    victim: u64,
    rest: &mut dyn FnMut(),
) -> Result<Vec<Pick>> {
    let mut picks = Vec::<Pick>::new();
    // The version and index of each message's newest state. A side chunk may put that before an older one.
    let mut states = HashMap::<(u32, u64), (u64, usize)>::default();
    walk::<S>(log, victim, rest, |record, keys| {
        let Some(keys) = keys else { return };
        for first in sieve.live(record, keys) {
            let (from, subject) = (record.position(), record.subject());
            let pick = Pick { from, subject, keys: Keys { first, count: 1, ..keys } };
            if keys.family == Family::State {
                let version = S::version(record);
                match states.entry((subject, first)) {
                    Entry::Vacant(entry) => _ = entry.insert((version, picks.len())),
                    Entry::Occupied(entry) => {
                        let (newest, index) = entry.into_mut();
                        if version >= *newest {
                            (*newest, picks[*index]) = (version, pick);
                        }
                        continue;
                    }
                }
            }
            picks.push(pick);
        }
    })?;
    Ok(picks)
}

/// Fills `cold` and adds its shares. Returns each subject, old position and new one.
fn copy<S: Subjects>(
    log: &Log,
    inventory: &mut Inventory,
    mut cold: ColdWriter<'_>,
    picks: impl Iterator<Item = Pick>,
    rest: &mut dyn FnMut(),
) -> Result<Vec<(u32, Position, Position)>> {
    let (mut sheet, mut moves) = (Sheet::default(), Vec::new());
    for (index, Pick { from, subject, keys }) in picks.enumerate() {
        if index % 16 == 0 {
            rest();
        }
        cold.write_if_full()?;
        let guard = pin();
        let record = log.read_unverified(from, &guard).filter(|record| record.is_intact());
        let to = S::copy(&record.ok_or_else(|| log.fail_at(from))?, keys.first, &mut cold);
        let first = if keys.family == Family::Placed { place_key(to) } else { keys.first };
        sheet.add(subject, Keys { first, ..keys });
        moves.extend((keys.family != Family::State).then_some((subject, from, to)));
    }
    sheet.into_shares(cold.finish()?).for_each(|(subject, share)| inventory.add(subject, share));
    Ok(moves)
}

fn follow(
    log: &Log,
    subjects: &impl Subjects,
    mut moves: Vec<(u32, Position, Position)>,
    rest: &mut dyn FnMut(),
) -> Result<()> {
    moves.sort_by_key(|it| it.0);
    for moves in moves.chunk_by(|a, b| a.0 == b.0) {
        let Some(subject) = subjects.numbered(moves[0].0) else { continue };
        for slice in moves.chunks(SLICE_MOVES) {
            rest();
            let guard = pin();
            let read = |&(_, from, to): &(u32, Position, Position)| {
                let copy = log.read_unverified(to, &guard).ok_or_else(|| log.fail_at(to))?;
                Ok(Move { from, copy })
            };
            let slice = slice.iter().map(read).collect::<Result<Vec<_>>>()?;
            finish(log, || subject.follow(&slice))?;
        }
    }
    // A receiver allocates and then reads a position, and the cut reads the tail after these stores. So
    // either the receiver reads the copy, or the cut waits for the receiver (K4).
    fence(SeqCst);
    Ok(())
}
