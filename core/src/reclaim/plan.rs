//! Choosing what a pass deletes and what it empties, from the counts alone.

use crate::log::{BLOCK_BYTES, ColdWriter, is_cold};

/// A segment of which no more than this part lives is emptied rather than synced and kept.
const SPARSE_SHARE: u64 = 16;
/// How many segments far below the usual size there may be, before they are merged.
const SMALL_SEGMENTS: usize = 32;
/// A backlog may have many of this size, which callers have made ahead of upkeep. They are not worth copying.
const LEAST_USUAL_BYTES: u64 = 1 << 20;

/// How much copying room is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Keep the log within twice its live bytes and a few segments.
    Routine,
    /// The same, and nobody is in a hurry, so stragglers may be gathered too.
    Tidying,
    /// Room is short: copy up to three bytes to win one.
    Short,
    /// A caller has been refused: up to seven.
    Refused,
    /// Draining is about to run out of room: whatever wins a block.
    Desperate,
}

/// A segment that has ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ended {
    pub(super) number: u64,
    pub(super) size: u64,
    pub(super) live_bytes: u64,
}

impl Ended {
    fn blocks_bytes(&self) -> u64 {
        self.size.next_multiple_of(BLOCK_BYTES)
    }

    fn garbage_bytes(&self) -> u64 {
        self.size.saturating_sub(ColdWriter::file_bytes(self.live_bytes))
    }
}

/// The log as a plan sees it.
pub(super) struct Layout {
    pub(super) ended: Vec<Ended>,
    pub(super) head: u64,
    /// The first segment that has not ended.
    pub(super) open: u64,
    /// The usual size of a segment.
    pub(super) segment_bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// The segments whose live records are copied, emptiest first.
    pub(super) victims: Vec<u64>,
    /// About what deleting those and the dead ones gives back.
    pub(super) gain_bytes: u64,
    /// Whether more is worth copying than one round takes.
    pub(super) has_more: bool,
}

impl Layout {
    /// The head after a cut: just past the last segment that is dead. Passing a live one wins nothing.
    pub(super) fn next_head(&self) -> u64 {
        let dead = self.ended.iter().filter(|one| one.live_bytes == 0 && !is_cold(one.number));
        dead.map(|one| one.number + 1).fold(self.head, u64::max)
    }

    /// What routine passes have yet to give back.
    pub(super) fn excess_bytes(&self) -> u64 {
        let (dead, live): (Vec<&Ended>, Vec<&Ended>) =
            self.ended.iter().partition(|one| one.live_bytes == 0);
        let garbage_bytes: u64 = live.iter().map(|one| one.garbage_bytes()).sum();
        dead.iter().map(|one| one.size).sum::<u64>()
            + garbage_bytes.saturating_sub(self.allowed_garbage_bytes())
    }

    /// A cold segment may take `room_bytes`.
    pub(super) fn plan(&self, urgency: Urgency, room_bytes: u64) -> Plan {
        let dead = self.ended.iter().filter(|one| one.live_bytes == 0);
        let dead_bytes = dead.map(Ended::blocks_bytes).sum();
        let mut plan = Plan { gain_bytes: dead_bytes, ..Plan::default() };
        if urgency >= Urgency::Refused && dead_bytes > 0 {
            // The caller waits, and this may be enough.
            return plan;
        }
        let (mut copied_bytes, mut freed_bytes) = (0, 0);
        let room_bytes = room_bytes.min(ColdWriter::MOST_BYTES);
        let fits = |one: &Ended| ColdWriter::file_bytes(one.live_bytes) <= room_bytes;
        for victim in self.worth_emptying(urgency).into_iter().filter(fits) {
            let file_bytes = ColdWriter::file_bytes(copied_bytes + victim.live_bytes);
            plan.has_more = copied_bytes > 0 && file_bytes > room_bytes.min(2 * self.segment_bytes);
            if plan.has_more {
                break;
            }
            plan.victims.push(victim.number);
            copied_bytes += victim.live_bytes;
            freed_bytes += victim.blocks_bytes();
        }
        let file_bytes = ColdWriter::file_bytes(copied_bytes).next_multiple_of(BLOCK_BYTES);
        match freed_bytes.checked_sub(file_bytes) {
            Some(won_bytes @ 1..) => Plan { gain_bytes: dead_bytes + won_bytes, ..plan },
            _ => Plan { gain_bytes: dead_bytes, ..Plan::default() },
        }
    }

    fn allowed_garbage_bytes(&self) -> u64 {
        self.ended.iter().map(|one| one.live_bytes).sum::<u64>() + 2 * self.segment_bytes
    }

    /// Emptiest first.
    fn worth_emptying(&self, urgency: Urgency) -> Vec<Ended> {
        // What lives in the newest is mostly on its way out.
        let is_settled = |one: &Ended| one.number + 1 != self.open || urgency >= Urgency::Refused;
        let mut live: Vec<_> = self
            .ended
            .iter()
            .copied()
            .filter(|one| one.live_bytes > 0 && is_settled(one))
            .collect();
        live.sort_by_key(|one| (one.live_bytes << 16) / one.blocks_bytes());

        let pays = |one: &Ended| match urgency {
            Urgency::Routine | Urgency::Tidying => false,
            Urgency::Short => 4 * one.garbage_bytes() >= one.size,
            Urgency::Refused => 8 * one.garbage_bytes() >= one.size,
            Urgency::Desperate => one.blocks_bytes() > ColdWriter::file_bytes(one.live_bytes),
        };
        // The one segment that a backlog is draining from will soon be dead at no cost.
        let paying_bytes: u64 = live.iter().filter(|one| pays(one)).map(Ended::garbage_bytes).sum();
        let is_paying = paying_bytes >= self.segment_bytes || urgency == Urgency::Desperate;
        let is_small = |one: &Ended| one.size < LEAST_USUAL_BYTES.min(self.segment_bytes / 8);
        let is_crowded = live.iter().filter(|one| is_small(one)).count() > SMALL_SEGMENTS;
        let passed = self.head..self.next_head();
        let is_straggler = |one: &Ended| {
            one.live_bytes * SPARSE_SHARE <= one.size
                && (urgency > Urgency::Routine || passed.contains(&one.number))
        };
        let garbage_bytes: u64 = live.iter().map(Ended::garbage_bytes).sum();
        let mut excess_bytes = garbage_bytes.saturating_sub(self.allowed_garbage_bytes());
        live.retain(|one| {
            let is_chosen = excess_bytes > 0
                || is_straggler(one)
                || is_paying && pays(one)
                || is_crowded && is_small(one);
            excess_bytes = excess_bytes.saturating_sub(one.garbage_bytes());
            is_chosen
        });
        live
    }
}
