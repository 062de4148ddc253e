//! Counts of what a run has met, to show that it met everything.

use std::collections::BTreeMap;
use std::fmt;

use super::disk::Fault;
use crate::Durability;

/// What the engine was doing when a life ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Nothing,
    Call,
    Upkeep,
    Compaction,
    Recovery,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A power cut or a kill.
    Crash(Fault, Activity),
    CrashInDiskMode,
    CrashInProcessMode,
    CrashBetweenSlices,
    Failure(Fault),
    LostSector,
    TornSector,
    LostSize,
    LostDirectoryChange,
    ReusedSegment,
    PanickingWaker,
    PanickingSubscriber,
    /// A call that changed something and returned, to which every later open is held.
    ConfirmedChange,
    PartCheckedAgainstLedger,
    HeldBack,
    TenantWaiting,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Coverage(BTreeMap<Kind, u64>);

impl Coverage {
    pub(super) fn count(&mut self, kind: Kind) {
        *self.0.entry(kind).or_default() += 1;
    }

    pub(super) fn count_crash(&mut self, fault: Fault, during: Activity, mode: Durability) {
        self.count(Kind::Crash(fault, during));
        self.count(match mode {
            Durability::Disk => Kind::CrashInDiskMode,
            Durability::Process => Kind::CrashInProcessMode,
        });
    }

    #[cfg(test)]
    pub(super) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(&kind, count)| *self.0.entry(kind).or_default() += count);
    }

    #[cfg(test)]
    pub(super) fn unreached(&self) -> Vec<Kind> {
        use {Activity::*, Kind::*};
        let activities = [Nothing, Call, Upkeep, Compaction, Recovery, Close];
        let crashes = Fault::CRASHES.map(|fault| activities.map(|during| Crash(fault, during)));
        let all = crashes.into_iter().flatten().chain(Fault::FAILURES.map(Failure));
        let all = all.chain([CrashInDiskMode, CrashInProcessMode, CrashBetweenSlices]);
        let all = all.chain([LostSector, TornSector, LostSize, LostDirectoryChange, ReusedSegment]);
        let all = all.chain([
            PanickingWaker,
            PanickingSubscriber,
            ConfirmedChange,
            PartCheckedAgainstLedger,
            HeldBack,
            TenantWaiting,
        ]);
        all.filter(|kind| !self.0.contains_key(kind)).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(kind, count)| writeln!(f, "{count:>9} {kind:?}"))?;
        let crashes = self.0.iter().filter(|(kind, _)| matches!(kind, Kind::Crash(..)));
        write!(f, "{:>9} crashes in all", crashes.map(|(_, count)| count).sum::<u64>())
    }
}
