//! A statement with its parameters, and the columns of its rows.

use std::ops::Range;
use std::time::Duration;

use leaseq::document::Stamp;
use leaseq::{Error, ErrorKind, Result};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, ToSql, Type};

pub(super) const GET: &str = "SELECT * FROM leaseq_get($1)";
const SHARE: &str = "SELECT FROM leaseq_documents WHERE key = ANY($1) ORDER BY key FOR SHARE";
const TELL: &str = "SELECT pg_notify(leaseq_channel(), topic) FROM unnest($1) topic";

type Parameters<'a> = Vec<(&'a (dyn ToSql + Sync), Type)>;

/// A statement and its parameters. It owns them, so that it can cross to an async task.
pub(super) struct Query {
    pub(super) sql: &'static str,
    pub(super) effect: Effect,
    parameters: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
    /// Whether the first parameter is the `timeout_ms` of `functions.sql`.
    has_timeout: bool,
    /// A cheaper statement with the same effect, for a session that has leaseq's settings.
    shortcut: Option<Box<Self>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// It changes no document.
    Read,
    Take,
    /// It may give way to a racing call, by answering with no row. Its row starts with the topics that it has not told of.
    Write,
}

impl Query {
    pub(super) fn new(effect: Effect, sql: &'static str) -> Self {
        Self { sql, effect, parameters: Vec::new(), has_timeout: false, shortcut: None }
    }

    /// A call of a function that changes documents. `timeout` is `None` in the application's transaction.
    pub(super) fn change(effect: Effect, sql: &'static str, timeout: Option<Duration>) -> Self {
        Self { has_timeout: true, ..Self::new(effect, sql) }
            .with(Type::INT8, timeout.map(|it| it.as_millis() as i64))
    }

    pub(super) fn or_shortcut(self, shortcut: Option<Self>) -> Self {
        Self { shortcut: shortcut.map(Box::new), ..self }
    }

    pub(super) fn tell(topics: Vec<String>) -> Self {
        Self::new(Effect::Read, TELL).with(Type::TEXT_ARRAY, topics)
    }

    pub(super) fn is_get(&self) -> bool {
        self.sql == GET
    }

    /// Statements that fail if a document has changed since their transaction's snapshot. They leave
    /// no lock, which would hold up an ack.
    pub(super) fn check_current(found: &[Row]) -> Result<[Self; 4]> {
        let keys = found.iter().map(|row| column(row, 0)).collect::<Result<Vec<String>>>()?;
        let read = |sql| Self::new(Effect::Read, sql);
        let share = read(SHARE).with(Type::TEXT_ARRAY, keys);
        Ok([read("SAVEPOINT leaseq"), share, read("ROLLBACK TO leaseq"), read("RELEASE leaseq")])
    }

    pub(super) fn with(mut self, kind: Type, value: impl ToSql + Send + Sync + 'static) -> Self {
        self.parameters.push((Box::new(value), kind));
        self
    }

    pub(super) fn range(self, Range { start, end }: Range<&str>) -> Self {
        self.with(Type::TEXT, start.to_owned()).with(Type::TEXT, end.to_owned())
    }

    pub(super) fn ranges<'a>(self, ranges: impl Iterator<Item = &'a Range<String>>) -> Self {
        let (starts, ends): (Vec<_>, Vec<_>) =
            ranges.map(|it| (it.start.clone(), it.end.clone())).unzip();
        self.with(Type::TEXT_ARRAY, starts).with(Type::TEXT_ARRAY, ends)
    }

    pub(super) fn count(self, count: usize) -> Self {
        self.with(Type::INT8, bigint(count))
    }

    pub(super) fn stamp(self, stamp: &Stamp) -> Self {
        let Stamp { version, order, timer } = stamp.clone();
        self.with(Type::INT8, version).with(Type::TEXT, order).with(Type::TEXT, timer)
    }

    /// The statement and its parameters for a session that has leaseq's settings.
    pub(super) fn in_own_session(&self) -> (&'static str, Parameters<'_>) {
        let query = self.shortcut.as_deref().unwrap_or(self);
        let mut parameters = query.parameters();
        if query.has_timeout {
            parameters[0].0 = &0_i64;
        }
        (query.sql, parameters)
    }

    pub(super) fn parameters(&self) -> Parameters<'_> {
        self.parameters.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect()
    }
}

pub(super) fn bigint(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

pub(super) fn unsigned(row: &Row, index: usize) -> Result<u64> {
    column(row, index).map(i64::cast_unsigned)
}

pub(super) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|error| {
        let text = format!("the table leaseq_documents has been altered: {error}; restore it");
        Error::new(ErrorKind::Damaged, text)
    })
}
