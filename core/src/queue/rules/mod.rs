//! What holds for a message wherever it lives: its order, its size, its states, and the settings that
//! decide how those change. These are plain values, with no lock and no log.

mod cap;
mod limit;
mod note;
mod order;
mod settings;
mod size;
mod state;

pub(crate) use cap::Cap;
pub(crate) use limit::{Credit, Limit};
pub(crate) use order::{PRIORITIES, Rank, Seq, set_bits};
pub(crate) use settings::Rules;
pub(crate) use size::{Amount, Size, Totals};
pub(crate) use state::{Phase, State, first_delivery};
