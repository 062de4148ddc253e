//! The calls of a document store as statements, one to a call, whichever connection runs them.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use leaseq::document::{
    Answers, Bodies, Change, Document, DocumentStore, Index, Most, Reads, Scan, Stamp, Taken,
    Tally, Timers, Unnumbered,
};
use leaseq::{Error, ErrorKind, Result};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::clutter::{Clutter, Found, Search};
use super::query::{Effect, GET, Query, bigint, column, unsigned};

const NUMBER: &str = "SELECT nextval('leaseq_numbers') FROM generate_series(1, $1)";
const TIME: &str = "SELECT clock_timestamp()";
const DELETE: &str =
    "DELETE FROM leaseq_documents WHERE key = $1 AND version = $2 RETURNING '{}'::text[]";
// The functions are in `functions.sql`.
const READ: &str = "SELECT * FROM leaseq_read($1, $2, $3, $4, $5, $6, $7, $8)";
const TAKE: &str = "SELECT * FROM leaseq_take($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
const APPEND: &str = "SELECT * FROM leaseq_append($1, $2, $3, $4, $5, $6, $7, $8)";
const WRITE: &str = "SELECT untold FROM leaseq_write($1, $2, $3, $4, $5, $6, $7, $8) untold WHERE untold IS NOT NULL";

/// The store that is reached through a way to run a [`Query`].
pub(super) struct Documents<'a, F> {
    pub(super) run: F,
    /// The store's reply timeout. `None` in the application's transaction, whose settings are left alone.
    pub(super) timeout: Option<Duration>,
    pub(super) clutter: Option<&'a Clutter>,
}

impl<F: Fn(Query) -> Result<Vec<Row>>> Documents<'_, F> {
    fn change(&self, effect: Effect, sql: &'static str) -> Query {
        Query::change(effect, sql, self.timeout)
    }

    fn take_rows(
        &self,
        range: Range<&str>,
        most: Most,
        stamp: &Stamp,
        timers: Option<Timers<'_>>,
    ) -> Result<Vec<Row>> {
        let query = self
            .change(Effect::Take, TAKE)
            .range(range)
            .count(most.documents)
            .with(Type::INT8, most.bytes.map(bigint))
            .stamp(stamp);
        let bounds = timers
            .as_ref()
            .map_or([None; 3], |it| [it.due.start, it.due.end, it.later.end].map(Some));
        let query = bounds
            .into_iter()
            .fold(query, |query, bound| query.with(Type::TEXT, bound.map(str::to_owned)));
        (self.run)(query.count(timers.map_or(0, |it| it.limit)))
    }
}

impl<F: Fn(Query) -> Result<Vec<Row>>> DocumentStore for Documents<'_, F> {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        let rows = (self.run)(Query::new(Effect::Read, NUMBER).count(count))?;
        let mut numbers = rows.iter().map(|row| unsigned(row, 0)).collect::<Result<Vec<_>>>()?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        documents((self.run)(Query::new(Effect::Read, GET).with(Type::TEXT_ARRAY, keys.to_vec()))?)
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        let scans =
            vec![Scan { index, range: range.start.into()..range.end.into(), limit, bodies }];
        Ok(self.read(&Reads { scans, ..Reads::default() })?.scans.remove(0))
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        let tallies = vec![range.start.into()..range.end.into()];
        Ok(self.read(&Reads { tallies, ..Reads::default() })?.tallies.remove(0))
    }

    fn read(&self, Reads { keys, scans, tallies }: &Reads) -> Result<Answers> {
        let name = |scan: &Scan| match scan.index {
            Index::Key => "key",
            Index::Order => "order",
            Index::Timer => "timer",
        };
        let query = Query::new(Effect::Read, READ)
            .with(Type::TEXT_ARRAY, keys.clone())
            .with(Type::TEXT_ARRAY, Vec::from_iter(scans.iter().map(name)))
            .ranges(scans.iter().map(|scan| &scan.range))
            .with(Type::INT8_ARRAY, Vec::from_iter(scans.iter().map(|scan| bigint(scan.limit))))
            .with(
                Type::BOOL_ARRAY,
                Vec::from_iter(scans.iter().map(|scan| scan.bodies == Bodies::With)),
            )
            .ranges(tallies.iter());
        let (mut lists, mut sums) =
            (vec![Vec::new(); 1 + scans.len()], vec![Tally::default(); tallies.len()]);
        for row in (self.run)(query)? {
            let part: i32 = column(&row, 6)?;
            let index = part.unsigned_abs() as usize;
            if part < 0
                && let Some(sum) = sums.get_mut(index - 1)
            {
                *sum = Tally {
                    documents: unsigned(&row, 1)?,
                    body_bytes: unsigned(&row, 7)?,
                    least_key: column(&row, 0)?,
                };
            } else if let Some(list) = lists.get_mut(index) {
                list.push(document(row)?);
            }
        }
        Ok(Answers { documents: lists.remove(0), scans: lists, tallies: sums })
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        documents(self.take_rows(range, Most { documents: limit, bytes: None }, stamp, None)?)
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        let keys: Vec<_> = changes.iter().map(|change| change.key().to_owned()).collect();
        let parts = changes.iter().map(|change| match change {
            Change::Insert(new) => (None, (Some(&new.stamp), Some(&new.head), Some(&new.body))),
            Change::Update { expected, stamp, head, .. } => {
                (Some(*expected), (Some(stamp), Some(head), None))
            }
            Change::Delete { expected, .. } => (Some(*expected), (None, None, None)),
        });
        let (expected, contents): (Vec<_>, Vec<_>) = parts.unzip();
        let query = self
            .change(Effect::Write, WRITE)
            .with(Type::TEXT_ARRAY, keys)
            .with(Type::INT8_ARRAY, expected);
        let shortcut = match changes {
            [Change::Delete { key, expected }] => Some(
                Query::new(Effect::Write, DELETE)
                    .with(Type::TEXT, key.clone())
                    .with(Type::INT8, *expected),
            ),
            _ => None,
        };
        Ok(!(self.run)(with_contents(query, contents).or_shortcut(shortcut))?.is_empty())
    }

    fn append(&self, documents: &[Unnumbered]) -> Result<Option<Vec<u64>>> {
        let (keys, odd): (Vec<_>, Vec<_>) =
            documents.iter().map(|it| (it.document.key.clone(), it.is_odd)).unzip();
        let contents = documents.iter().map(|Unnumbered { document: it, .. }| {
            (Some(&it.stamp), Some(&it.head), Some(&it.body))
        });
        let query = with_contents(
            self.change(Effect::Write, APPEND).with(Type::TEXT_ARRAY, keys),
            contents,
        );
        let rows = (self.run)(query.with(Type::BOOL_ARRAY, odd))?;
        let numbers = rows.first().map(|row| column::<Vec<i64>>(row, 1)).transpose()?;
        Ok(numbers.map(|numbers| numbers.into_iter().map(i64::cast_unsigned).collect()))
    }

    fn take_unless_due(
        &self,
        range: Range<&str>,
        most: Most,
        stamp: &Stamp,
        timers: Timers<'_>,
    ) -> Result<Taken> {
        let floors = self.clutter.and_then(|clutter| clutter.floors(&range, &timers.due));
        let mut rows = Vec::new();
        if let Some([order, timer]) = &floors {
            let timers = Timers { due: timer..timers.due.end, ..timers.clone() };
            rows = self.take_rows(order..range.end, most, stamp, Some(timers))?;
        }
        // Timers must be applied in their order, so those above a floor are not answered alone.
        let is_whole =
            rows.first().is_none_or(|row| column(row, 6).is_ok_and(|kind: &str| kind != "taken"));
        if is_whole {
            rows = self.take_rows(range.clone(), most, stamp, Some(timers.clone()))?;
        }
        if let (Some(clutter), Some(row)) = (self.clutter, rows.first()) {
            match (column(row, 6)?, column(row, 7)?) {
                ("taken", Some(last_order)) => {
                    let search = match floors.as_ref().filter(|_| !is_whole) {
                        Some([order, _]) => Search::From(order),
                        None => Search::Whole {
                            passed: unsigned(row, 8)?.saturating_sub(5 * most.documents as u64),
                        },
                    };
                    clutter
                        .note(range.start, Found { last_order, due_end: timers.due.end, search });
                }
                ("due", _) => clutter.search_again(range.start),
                _ => {}
            }
        }
        match rows.first().map(|row| column(row, 6)).transpose()? {
            Some("empty") => column(&rows[0], 3).map(Taken::Empty),
            Some("due") => documents(rows).map(Taken::Due),
            _ => documents(rows).map(Taken::Documents),
        }
    }

    fn time(&self) -> Result<Option<SystemTime>> {
        (self.run)(Query::new(Effect::Read, TIME))?.first().map(|row| column(row, 0)).transpose()
    }

    /// A commit waits for the standby only if it has written something, and then for all that came before it too.
    fn confirm_reads(&self) -> Result<()> {
        let (key, stamp) = (
            format!("~confirm/{:x}", getrandom::u64().unwrap_or(0)),
            Stamp { version: 0, order: None, timer: None },
        );
        let document = Document { key: key.clone(), stamp, head: Bytes::new(), body: Bytes::new() };
        let gave_way = || {
            Error::new(
                ErrorKind::Unavailable,
                "the table leaseq_documents is locked; try again later",
            )
        };
        self.write(&[Change::Insert(document), Change::Delete { key, expected: 0 }])?
            .then_some(())
            .ok_or_else(gave_way)
    }
}

/// A document's stamp, head and body, as far as a change has them.
type Contents<'a> = (Option<&'a Stamp>, Option<&'a Bytes>, Option<&'a Bytes>);

/// Adds the arrays of versions, orders, timers, heads and bodies.
fn with_contents<'a>(query: Query, contents: impl IntoIterator<Item = Contents<'a>>) -> Query {
    let rows = contents.into_iter().map(|(stamp, head, body)| {
        let (order, timer) = stamp.map_or((None, None), |it| (it.order.clone(), it.timer.clone()));
        (
            stamp.map(|it| it.version),
            order,
            timer,
            head.map(|it| it.to_vec()),
            body.map(|it| it.to_vec()),
        )
    });
    let (versions, orders, timers, heads, bodies) =
        rows.collect::<(Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>)>();
    let query = query
        .with(Type::INT8_ARRAY, versions)
        .with(Type::TEXT_ARRAY, orders)
        .with(Type::TEXT_ARRAY, timers);
    query.with(Type::BYTEA_ARRAY, heads).with(Type::BYTEA_ARRAY, bodies)
}

fn documents(rows: Vec<Row>) -> Result<Vec<Document>> {
    rows.into_iter().map(document).collect()
}

fn document(row: Row) -> Result<Document> {
    let bytes = |index| column(&row, index).map(Bytes::copy_from_slice);
    let stamp =
        Stamp { version: column(&row, 1)?, order: column(&row, 2)?, timer: column(&row, 3)? };
    Ok(Document { key: column(&row, 0)?, stamp, head: bytes(4)?, body: bytes(5)? })
}
