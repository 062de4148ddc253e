//! How a delivery ended.

use std::fmt;

use super::batch::Outcome;
use super::failure::Failure;

/// What the failure policy did with an item that it gave up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Disposal {
    /// It was dropped.
    Dropped,
    /// The dead-letter sink took it.
    DeadLettered,
    /// The dead-letter sink failed, so the item is still the source's.
    SinkFailed(Failure),
}

/// How one item ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub(super) outcome: Outcome,
    pub(super) attempts: u32,
    pub(super) disposal: Option<Disposal>,
}

impl Ending {
    /// The outcome of its last attempt.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// How many attempts it spent.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// What was done with it, if it was given up under a policy that drops or dead-letters.
    pub fn disposal(&self) -> Option<&Disposal> {
        self.disposal.as_ref()
    }

    /// Whether the source may forget the item: it succeeded, or was dropped or dead-lettered.
    pub fn is_complete(&self) -> bool {
        self.outcome == Outcome::Succeeded
            || matches!(self.disposal, Some(Disposal::Dropped | Disposal::DeadLettered))
    }
}

/// Every item of a settled delivery, in the batch's order, with how it ended.
pub struct Report<T>(pub(super) Vec<(T, Ending)>);

impl<T> Report<T> {
    /// Whether every item [is complete](Ending::is_complete).
    pub fn is_complete(&self) -> bool {
        self.0.iter().all(|(_, ending)| ending.is_complete())
    }

    /// The items and their endings.
    pub fn items(&self) -> &[(T, Ending)] {
        &self.0
    }

    /// Gives the items back. To be tried again, they go through `reserve` again.
    pub fn into_items(self) -> Vec<(T, Ending)> {
        self.0
    }
}

impl<T> fmt::Debug for Report<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(_, ending)| ending)).finish()
    }
}
