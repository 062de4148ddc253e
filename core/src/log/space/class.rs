//! Who may append as the disk fills.

/// Why space is wanted. As the disk fills, the log turns these away from the top down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
// A whole word, like the other small fields that results carry on the hot path. Moving a byte with its
// padding takes overlapping loads, which stall behind the stores that wrote it.
#[repr(u64)]
pub(crate) enum SpaceClass {
    /// To store something new.
    Grow,
    /// To store something new in the step that acknowledges something smaller.
    Advance,
    /// To lease or give back what is stored, or to replace it with no more than its size.
    Settle,
    /// To remove what is stored.
    Free,
}

/// An allocation that has to wait until the log has made room.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) class: SpaceClass,
    pub(crate) bytes: u32,
    /// How many records it is for. Each may be a message, whose states will need room too.
    pub(crate) records: u32,
}

impl Demand {
    /// For one record. No segment has room for `u32::MAX` bytes, which stands for any more.
    #[inline(always)]
    pub(crate) fn new(class: SpaceClass, bytes: usize) -> Self {
        Self { class, bytes: u32::try_from(bytes).unwrap_or(u32::MAX), records: 1 }
    }

    pub(crate) fn for_records(self, count: usize) -> Self {
        Self { records: u32::try_from(count).unwrap_or(u32::MAX), ..self }
    }
}
