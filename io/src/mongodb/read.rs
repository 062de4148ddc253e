//! Reads.
//!
//! A majority read is never rolled back, but around a failover it can miss a confirmed write: the old
//! primary may not know that it is deposed, and the new one may not yet know what is committed. A
//! "duplicate" that rested on such a read would lose a message, so reads ask to be linearizable. MongoDB
//! promises that only of a single document. A read of several is no snapshot, and no caller needs one.

use std::ops::Range;

use leaseq::ErrorKind;
use leaseq::document::{Bodies, Document, Index, Tally};
use mongodb::action::Find;
use mongodb::bson::{Document as Fields, doc};
use mongodb::options::ReadConcern;

use super::error::{DriverResult, raise};
use super::layout::{self, Collections};

/// So many of the longest keys fit one command.
pub(super) const KEYS_AT_ONCE: usize = 10_000;

impl Collections {
    pub(super) async fn get(&self, keys: &[String]) -> DriverResult<Vec<Document>> {
        let mut found = Vec::new();
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let find = self.find(Index::Key, doc! { "_id": { "$in": keys } }, keys.len());
            let find = find.read_concern(ReadConcern::linearizable());
            found.extend(fetch(find, Bodies::Without).await?);
        }
        Ok(found)
    }

    pub(super) async fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> DriverResult<Vec<Document>> {
        // A linearizable read costs a write, and every poll scans the timers. One that is missed
        // fires at the next poll, and one that is out of date fails on its version.
        let concern = match index {
            Index::Timer => ReadConcern::majority(),
            Index::Key | Index::Order => ReadConcern::linearizable(),
        };
        let find = self.find(index, within(index, &range), limit).read_concern(concern);
        fetch(find.sort(doc! { layout::field(index): 1 }), bodies).await
    }

    pub(super) async fn tally(&self, range: Range<&str>) -> DriverResult<Tally> {
        let sums = doc! {
            "_id": null,
            "documents": { "$sum": 1i64 },
            "bytes": { "$sum": "$size" },
            "least": { "$min": "$_id" },
        };
        let stages = [doc! { "$match": within(Index::Order, &range) }, doc! { "$group": sums }];
        let sum = self.documents.aggregate(stages).hint(layout::hint(Index::Order));
        let mut cursor = sum.read_concern(ReadConcern::linearizable()).await?;
        if !cursor.advance().await? {
            return Ok(Tally::default());
        }
        let sums = cursor.current();
        let count = |name| u64::try_from(sums.get_i64(name).ok()?).ok();
        let tally = || {
            let least_key = Some(sums.get_str("least").ok()?.into());
            Some(Tally { documents: count("documents")?, body_bytes: count("bytes")?, least_key })
        };
        tally().ok_or_else(|| raise(ErrorKind::Damaged, "a document has a bad key or size"))
    }

    /// Up to `limit` documents, in one round trip if they fit a reply.
    pub(super) fn find(&self, index: Index, filter: Fields, limit: usize) -> Find<'_, Fields> {
        let limit = limit.min(i32::MAX as usize - 1) as u32;
        // With room to spare, the server sees the end and closes its cursor.
        let find = self.documents.find(filter).limit(limit.into()).batch_size(limit + 1);
        find.hint(layout::hint(index))
    }
}

pub(super) fn within(index: Index, range: &Range<&str>) -> Fields {
    doc! { layout::field(index): { "$gte": range.start, "$lt": range.end } }
}

pub(super) async fn fetch(find: Find<'_, Fields>, bodies: Bodies) -> DriverResult<Vec<Document>> {
    let mut cursor = match bodies {
        Bodies::With => find.await?,
        Bodies::Without => find.projection(doc! { "body": 0 }).await?,
    };
    let mut found = Vec::new();
    while cursor.advance().await? {
        found.push(layout::decode(cursor.current(), bodies == Bodies::With)?);
    }
    Ok(found)
}
