//! A message's state, as a record holds it.

use bytes::{Buf, BufMut};

use super::fields::{bits, number, rest, time};
use crate::queue::rules::{Phase, Seq, State};

const PHASES: [Phase; 4] = [Phase::Ready, Phase::Delayed, Phase::Leased, Phase::Dead];

/// The bytes before the note.
const FIXED_BYTES: usize = 41;

#[inline(always)]
pub(super) fn encode_state(seq: Seq, state: &State, body: &mut [u8]) {
    // Split off first, so that no field needs a bounds check of its own.
    let (fixed, mut body) = body.split_at_mut(FIXED_BYTES);
    let flags = state.phase as u8 | bits([false, false, state.has_receipt, state.holds_group]);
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
    let version = number(body)?;
    let flags = body.try_get_u8().ok().filter(|flags| flags >> 4 == 0)?;
    Some(State {
        version,
        phase: PHASES[usize::from(flags & 3)],
        has_receipt: flags & 4 != 0,
        holds_group: flags & 8 != 0,
        at: time(body, 6)?,
        expires_at: time(body, 6)?,
        attempts: body.try_get_u32_le().ok()?,
        delivery: number(body)?,
        note: Some(rest(body)?).filter(|note| !note.is_empty()),
    })
}
