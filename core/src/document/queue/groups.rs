//! Groups. Only the *lead* of each is where a take can find it, and its other ready members are
//! *parked* in a range of their own, so a blocked group costs a receive nothing.
//!
//! A call that parks a member, removes a parked one or changes the lead reads the group's document
//! first, and updates it in the same write. If two such calls race, the second write finds another
//! version there, and its call starts over.
//!
//! A take leases the lead without touching the group's document. It does change the lead's version, so
//! a racing write that would park that lead fails.
//!
//! A group has a document exactly while it has a lead. So a damaged one still tells that there is a
//! lead, though not which. It stays damaged until that lead leaves, and is then made anew.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::call::{Call, Fetched, new_version, put, scan_each};
use super::edit::{Edit, Transition};
use super::heads::Group;
use super::layout::{Id, Layout, Prefix, Rank};
use super::message::{MessageDocument, MessageHead, Phase};
use crate::document::port::{Change, Document, Index, Stamp};
use crate::document::reads::{Reads, Scan};
use crate::error::Result;

/// What some edits do to their groups, by the key of each group's document.
pub(super) struct GroupChanges(BTreeMap<String, GroupChange>);

#[derive(Default)]
struct GroupChange {
    group: String,
    lead_leaves: bool,
    parked_leaving: usize,
    arriving: u64,
    /// The rank of the arrival that goes first, and its index among the edits.
    best_arrival: Option<(Rank, usize)>,
    /// The answer to `parked_scan`, read no earlier than the group's document.
    first_parked: Option<Vec<Document>>,
}

impl GroupChange {
    /// For enough parked members that one of them stays.
    fn parked_scan(&self, layout: Layout<'_>) -> Scan {
        layout.parked_in(&self.group).first(Index::Order, self.parked_leaving + 1)
    }
}

impl GroupChanges {
    pub(super) fn of(edits: &[Edit], layout: Layout<'_>) -> Self {
        let mut groups = BTreeMap::<_, GroupChange>::new();
        for (index, edit) in edits.iter().enumerate() {
            let (old, new) = (&edit.old.head, edit.new_head());
            let Some(group) = old.group() else { continue };
            let lead_leaves = old.is_lead() && !new.is_some_and(MessageHead::is_lead);
            let was_parked = old.phase == Phase::Parked;
            let arrives = new.is_some_and(|new| new.phase == Phase::Parked);
            if !(lead_leaves || was_parked || arrives) {
                continue;
            }
            let entry = groups.entry(layout.prefix(Prefix::GROUP) + &group);
            let entry = entry.or_insert_with(|| GroupChange { group, ..GroupChange::default() });
            entry.lead_leaves |= lead_leaves;
            entry.parked_leaving += usize::from(was_parked);
            if arrives {
                let arrival = (edit.old.rank(), index);
                entry.arriving += 1;
                entry.best_arrival = entry.best_arrival.into_iter().chain([arrival]).min();
            }
        }
        Self(groups)
    }
}

impl Call<'_> {
    /// Reads `keys`, the documents of `groups`, and their next leads. That takes one call for one group. For more it takes
    /// two, so that no group without parked members is scanned.
    pub(super) fn fetch_with_groups(
        &self,
        mut keys: Vec<String>,
        GroupChanges(groups): &mut GroupChanges,
    ) -> Result<Fetched> {
        let (layout, is_single) = (self.layout(), groups.len() == 1);
        keys.extend(groups.keys().cloned());
        let mut leaving: Vec<_> =
            groups.iter_mut().filter(|(_, change)| change.lead_leaves).collect();
        let scans =
            leaving.iter().filter(|_| is_single).map(|it| it.1.parked_scan(layout)).collect();
        let mut answers = self.read(Reads { keys, scans, ..Reads::default() })?;
        let fetched = Fetched::from(answers.documents);
        if !is_single {
            leaving.retain(|(key, _)| {
                fetched.get::<Group>(key).is_ok_and(|it| it.1.is_some_and(|group| group.parked > 0))
            });
            let scans = leaving.iter().map(|it| it.1.parked_scan(layout)).collect();
            answers.scans = scan_each(self.store, scans)?;
        }
        leaving
            .into_iter()
            .zip(answers.scans)
            .for_each(|(it, found)| it.1.first_parked = Some(found));
        Ok(fetched)
    }

    /// Gives each group the right lead, by adding to `edits` and changing them. Returns the changes to
    /// the groups' own documents.
    pub(super) fn choose_leads(
        &self,
        GroupChanges(groups): GroupChanges,
        fetched: &Fetched,
        edits: &mut Vec<Edit>,
    ) -> Result<Vec<Change>> {
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let edited: HashSet<Id> = edits.iter().map(|edit| edit.old.id).collect();
        let mut changes = Vec::new();
        for (key, mut change) in groups {
            let (version, old) = fetched.get::<Group>(&key)?;
            let staying = match (version, old) {
                (_, Some(old)) => old.parked,
                (None, None) => 0,
                (Some(_), None) if change.lead_leaves => {
                    self.store.tally(self.layout().parked_in(&change.group).range())?.documents
                }
                (Some(expected), None) => {
                    // The new version still makes a racing call start over.
                    let stamp = Stamp { version: new_version(), order: None, timer: None };
                    changes.push(Change::Update { key, expected, stamp, head: Bytes::new() });
                    continue;
                }
            };
            let staying = staying.saturating_sub(change.parked_leaving as u64);
            let mut parked = staying.saturating_add(change.arriving);
            let lead = match old.filter(|_| !change.lead_leaves) {
                Some(old) => Some(self.displace_lead(old.lead, &change, &edited, edits)?),
                None => {
                    parked = parked.saturating_sub(1);
                    let first =
                        if staying > 0 { self.first_parked(&mut change, &edited)? } else { None };
                    choose_next_lead(first, &change, edits)
                }
            };
            changes.extend(match lead {
                Some(lead) => Some(put(key, version, None, &Group { lead, parked })),
                None => version.map(|expected| Change::Delete { key, expected }),
            });
        }
        Ok(changes)
    }

    /// Parks a lead that has not been delivered if a better member arrives. Returns the lead.
    fn displace_lead(
        &self,
        lead: Rank,
        change: &GroupChange,
        edited: &HashSet<Id>,
        edits: &mut Vec<Edit>,
    ) -> Result<Rank> {
        // An edit that leaves a lead in place is a lapse, a retry or an extension. That lead has been
        // delivered, so it keeps the group.
        let better = change.best_arrival.filter(|best| best.0 < lead && !edited.contains(&lead.id));
        let Some((rank, index)) = better else { return Ok(lead) };
        let old = self.messages([lead.id])?.pop();
        let is_undelivered = |old: &MessageDocument| old.head.is_lead() && !old.head.was_delivered;
        let Some(old) = old.filter(is_undelivered) else { return Ok(lead) };
        edits.push(Edit::moved(old, Phase::Parked));
        promote(&mut edits[index]);
        Ok(rank)
    }

    fn first_parked(
        &self,
        change: &mut GroupChange,
        edited: &HashSet<Id>,
    ) -> Result<Option<MessageDocument>> {
        loop {
            let documents = match change.first_parked.take() {
                Some(documents) => documents,
                None => self.scan(change.parked_scan(self.layout()))?,
            };
            let first = self.decode(&documents)?;
            // If `decode` has set damaged members aside, the scan may have stopped short, so it is
            // repeated.
            if first.len() == documents.len() {
                return Ok(first.into_iter().find(|found| !edited.contains(&found.id)));
            }
        }
    }

    /// Gives a new lead to the group with this key, if its own is gone or, after a purge, cannot be
    /// told. False if it lost a race.
    pub(super) fn replace_lost_lead(&self, key: &str) -> Result<bool> {
        let fetched = self.fetch([key.to_owned()])?;
        let (Some(_), old) = fetched.get::<Group>(key)? else { return Ok(true) };
        if !self.messages(old.map(|old| old.lead.id))?.is_empty() {
            return Ok(true);
        }
        let group = self.layout().rest(Prefix::GROUP, key).unwrap_or_default().to_owned();
        let change = GroupChange { group, lead_leaves: true, ..GroupChange::default() };
        let mut edits = Vec::new();
        let changes = self.choose_leads(
            GroupChanges([(key.to_owned(), change)].into()),
            &fetched,
            &mut edits,
        )?;
        self.write_edits(&edits, &self.fetch(self.keys_beside(&edits))?, changes)
    }
}

/// Makes a lead of the first parked member or of the best arrival, whichever goes first.
fn choose_next_lead(
    first: Option<MessageDocument>,
    change: &GroupChange,
    edits: &mut Vec<Edit>,
) -> Option<Rank> {
    let is_best =
        |first: &MessageDocument| change.best_arrival.is_none_or(|best| first.rank() < best.0);
    if let Some(first) = first.filter(is_best) {
        let rank = first.rank();
        edits.push(Edit::moved(first, Phase::Ready));
        return Some(rank);
    }
    let (rank, index) = change.best_arrival?;
    promote(&mut edits[index]);
    Some(rank)
}

fn promote(arrival: &mut Edit) {
    if let Transition::Update(head) = &mut arrival.transition {
        head.phase = Phase::Ready;
    }
}
