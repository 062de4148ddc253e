//! Asking the subjects that have changed which of their keys are still alive, in slices.

use std::collections::BTreeSet;

use super::inventory::{Heading, Inventory, Share};
use super::keys::{Family, Page, place};
use super::subject::{Outcome, SLICE_PAGES, Subject, Subjects, finish};
use crate::call::Step;
use crate::error::Result;
use crate::log::Log;
use crate::sync::shim::pin;

/// A slice takes whole shares, until it has this many pages.
const LEAST_PAGES: usize = 512;

#[derive(Default)]
pub(super) struct Refresh {
    /// The subjects whose shares may hold dead keys.
    pub(super) stale: BTreeSet<u32>,
    /// The subject that has been begun, and the last share done. If it changes meanwhile it is stale again.
    begun: Option<(u32, Heading)>,
    /// The subjects that have been refreshed since they last restated.
    pub(super) unstated: BTreeSet<u32>,
}

impl Refresh {
    /// Does a slice. False if none was left.
    pub(super) fn step(
        &mut self,
        log: &Log,
        subjects: &impl Subjects,
        inventory: &mut Inventory,
    ) -> Result<bool> {
        let begun = self.begun.take();
        let Some(number) = begun.map(|it| it.0).or_else(|| self.stale.pop_first()) else {
            return Ok(false);
        };
        let (after, shares) = (begun.map(|it| it.1), inventory.shares_of(number));
        let mut pages = 0;
        let last = shares.iter().filter(|share| Some(share.heading()) > after).find(|share| {
            pages += share.keys.pages().len();
            pages >= LEAST_PAGES
        });
        let last = last.map(Share::heading);
        let refresh = |subject: std::sync::Arc<dyn Subject>| {
            if after.is_none() {
                finish(log, || subject.log_removals())?;
            }
            let is_chosen = |share: &Share| {
                Some(share.heading()) > after && last.is_none_or(|it| share.heading() <= it)
            };
            let retain = |segment, family, pages: &mut [Page]| match family {
                Family::Placed => retain_placed(log, &*subject, segment, pages),
                _ => pages.chunks_mut(SLICE_PAGES).try_for_each(|it| subject.retain(family, it)),
            };
            finish(log, || inventory.retain(number, is_chosen, retain))
        };
        let outcome = subjects.numbered(number).map_or(Ok(Outcome::Dropped), refresh);
        match outcome.inspect_err(|_| _ = self.stale.insert(number))? {
            Outcome::Dropped => {
                inventory.remove_subject(number);
                self.unstated.remove(&number);
            }
            _ => {
                self.unstated.insert(number);
                self.begun = last.map(|last| (number, last));
            }
        }
        Ok(true)
    }
}

fn retain_placed(log: &Log, subject: &dyn Subject, segment: u64, pages: &mut [Page]) -> Step<()> {
    for page in pages {
        let guard = pin();
        for key in page.keys() {
            // One that cannot be read stays, so that the next open reports it.
            if let Some(record) = log.read_unverified(place(segment, key), &guard)
                && (record.is_own() || record.is_intact() && !subject.needs(&record)?)
            {
                page.bits &= !Page::of(key).bits;
            }
        }
    }
    Ok(())
}
