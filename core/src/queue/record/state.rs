//! A message's state, as a record holds it.

use bytes::BufMut;

use super::CHANGED;
use super::fields::{self, bits};
use crate::clock::Millis;
use crate::log::Record;
use crate::queue::rules::{Phase, Seq, State};

const PHASES: [Phase; 4] = [Phase::Ready, Phase::Delayed, Phase::Leased, Phase::Dead];

/// The bytes before the note.
const FIXED_BYTES: usize = 41;

#[inline(always)]
pub(super) fn encode_state(seq: Seq, state: &State, body: &mut [u8]) {
    // Split off first, so that no field needs a bounds check of its own.
    let (fixed, mut body) = body.split_at_mut(FIXED_BYTES);
    let flags = state.phase as u8
        | bits([state.has_receipt, state.holds_group, state.has_error, state.is_outbound]) << 2;
    fixed[..8].copy_from_slice(&seq.0.to_le_bytes());
    fixed[8..16].copy_from_slice(&state.version.to_le_bytes());
    fixed[16] = flags;
    fixed[17..23].copy_from_slice(&state.at.0.to_le_bytes()[..6]);
    fixed[23..29].copy_from_slice(&state.expires_at.0.to_le_bytes()[..6]);
    fixed[29..33].copy_from_slice(&state.attempts.to_le_bytes());
    fixed[33..].copy_from_slice(&state.delivery.to_le_bytes());
    if let Some(note) = &state.note {
        body.put_slice(note.as_bytes());
    }
}

#[inline]
pub(super) fn decode_state<'a>(body: &mut &'a [u8]) -> Option<State<&'a str>> {
    let state = decode_unchecked(std::mem::take(body))?;
    Some(state.with_note(state.note.map(str::from_utf8).transpose().ok()?))
}

/// What a record of one message's state says, if it is one. The note has not been checked to be UTF-8,
/// which takes longer than all the rest.
#[inline(always)]
pub(crate) fn read_state<'a>(record: &Record<'a>) -> Option<(Seq, State<&'a [u8]>)> {
    let mut body = (record.kind() == CHANGED && record.flags() == 0).then(|| record.body())?;
    Some((fields::seq(&mut body)?, decode_unchecked(body)?))
}

/// `body` is what follows the message's number.
#[inline(always)]
fn decode_unchecked(body: &[u8]) -> Option<State<&[u8]>> {
    let (fixed, note) = body.split_first_chunk::<{ FIXED_BYTES - 8 }>()?;
    let number = |at: usize| u64::from_le_bytes(std::array::from_fn(|index| fixed[at + index]));
    let time = |at| Some(Millis(number(at) & ((1 << 48) - 1))).filter(|&it| it <= Millis::NEVER);
    let flags = Some(fixed[8]).filter(|flags| flags >> 6 == 0)?;
    Some(State {
        version: number(0),
        phase: PHASES[usize::from(flags & 3)],
        has_receipt: flags & 4 != 0,
        holds_group: flags & 8 != 0,
        has_error: flags & 16 != 0,
        is_outbound: flags & 32 != 0,
        at: time(9)?,
        expires_at: time(15)?,
        attempts: number(21) as u32,
        delivery: number(25),
        note: Some(note).filter(|note| !note.is_empty()),
    })
}
