//! A message's state, as a record holds it.

use bytes::{Buf, BufMut};

use super::fields::{bits, number, rest, time};
use crate::queue::rules::{Phase, Seq, State};

const PHASES: [Phase; 4] = [Phase::Ready, Phase::Delayed, Phase::Leased, Phase::Dead];

pub(super) fn encode_state(seq: Seq, state: &State, mut body: &mut [u8]) {
    body.put_u64_le(seq.0);
    body.put_u64_le(state.version);
    body.put_u8(state.phase as u8 | bits([false, false, state.has_receipt, state.holds_group]));
    body.put_uint_le(state.at.0, 6);
    body.put_uint_le(state.expires_at.0, 6);
    body.put_u32_le(state.attempts);
    body.put_u64_le(state.delivery);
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
