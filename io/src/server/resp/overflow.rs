//! Ending a pipeline whose replies have outgrown the limit while its client is still writing it.
//!
//! To wait, or to close the connection, would make the client send the whole pipeline again, and what
//! has run would run twice. So the rest is read and only counted, which takes no memory, and each
//! request gets its error once the client reads. None runs again on that connection: it could be one
//! whose `MULTI` was refused.

use super::refusal::too_large;
use crate::resp::{Encoder, RequestDecoder};
use crate::server::broker::{Caller, WaitingFor};

const TURN_STEPS: usize = 1024;

#[derive(Default)]
pub(super) struct Overflow {
    owed_errors: u64,
}

impl Overflow {
    /// Takes one turn. It waits for input only when every request so far has been answered.
    pub(super) fn serve(
        &mut self,
        input: &mut RequestDecoder,
        caller: &mut Caller<Encoder>,
    ) -> WaitingFor {
        for _ in 0..TURN_STEPS {
            let Ok(is_request) = input.decode().map(|request| request.is_some()) else {
                caller.broker().traffic().broken_frames.add(1);
                return WaitingFor::Close;
            };
            self.owed_errors += u64::from(is_request);
            caller.broker().traffic().commands.add(is_request.into());
            let has_written = caller.has_room() && self.answer(caller);
            if !is_request && !has_written {
                return if caller.has_room() { WaitingFor::Input } else { WaitingFor::Room };
            }
        }
        WaitingFor::Turn
    }

    /// Counts a request that was discarded before it was whole.
    pub(super) fn add_discarded(&mut self) {
        self.owed_errors += 1;
    }

    /// Writes one error. False if none is owed.
    fn answer(&mut self, caller: &mut Caller<Encoder>) -> bool {
        let Some(rest) = self.owed_errors.checked_sub(1) else { return false };
        self.owed_errors = rest;
        let text =
            "not run: the pipeline's unread replies are past the limit; send shorter pipelines";
        caller.reply(Err(too_large(text.into())));
        true
    }
}
