//! A lease queue in a SQLite table.

use anyhow::{Result, ensure};
use rusqlite::{Connection, Statement};

use crate::harness::Round;
use crate::load::payloads::SMALL;

/// Which commits wait for the disk.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Synced {
    Nothing,
    Everything,
    /// What `Disk` mode promises. It takes a change of `synchronous` around each receive.
    AllButLeases,
}

const VISIBILITY_MS: i64 = 30_000;
const SCHEMA: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, visible_ms INTEGER, attempt INTEGER, payload BLOB);
    CREATE INDEX by_visibility ON jobs (visible_ms);";

/// Cycles a second, with `batch` messages in each transaction.
pub(crate) fn cycles(round: Round<'_>, synced: Synced, batch: u64) -> Result<f64> {
    let connection = Connection::open(round.dir.join("jobs.db"))?;
    // Each commit writes whole pages, so small ones suit single messages.
    let page_bytes = if batch == 1 { 512 } else { 16_384 };
    connection.pragma_update(None, "page_size", page_bytes)?;
    connection.execute_batch(SCHEMA)?;
    let mut jobs = Jobs::prepare(&connection, batch)?;
    // Syncs are slower while the WAL still grows, so it reaches its full size first.
    for _ in 0..256 {
        jobs.cycle(Synced::Nothing)?;
    }
    if synced != Synced::Nothing {
        connection.execute_batch("PRAGMA synchronous = FULL")?;
    }
    round.short().rate(|_| jobs.cycle(synced))
}

struct Jobs<'c> {
    connection: &'c Connection,
    batch: u64,
    next_id: u64,
    /// The id and the attempt of each message that is leased.
    receipts: Vec<(u64, u32)>,
    insert: Statement<'c>,
    select: Statement<'c>,
    lease: Statement<'c>,
    delete: Statement<'c>,
}

impl<'c> Jobs<'c> {
    fn prepare(connection: &'c Connection, batch: u64) -> Result<Self> {
        let select = format!(
            "SELECT id, attempt, payload FROM jobs WHERE visible_ms <= ?
             ORDER BY visible_ms, id LIMIT {batch}"
        );
        Ok(Self {
            connection,
            batch,
            next_id: 0,
            receipts: Vec::new(),
            insert: connection.prepare("INSERT INTO jobs VALUES (?, 0, 0, ?)")?,
            select: connection.prepare(&select)?,
            lease: connection
                .prepare("UPDATE jobs SET visible_ms = ?, attempt = ? WHERE id = ?")?,
            delete: connection.prepare("DELETE FROM jobs WHERE id = ? AND attempt = ?")?,
        })
    }

    fn cycle(&mut self, synced: Synced) -> Result<u64> {
        self.commit(Self::enqueue)?;
        if synced == Synced::AllButLeases {
            self.connection.execute_batch("PRAGMA synchronous = NORMAL")?;
            self.commit(Self::receive)?;
            self.connection.execute_batch("PRAGMA synchronous = FULL")?;
        } else {
            self.commit(Self::receive)?;
        }
        self.commit(Self::ack)?;
        Ok(self.batch)
    }

    /// A single write is its own transaction, and the exclusive lock keeps a read before it true.
    fn commit(&mut self, work: fn(&mut Self) -> Result<()>) -> Result<()> {
        if self.batch == 1 {
            return work(self);
        }
        self.connection.prepare_cached("BEGIN")?.execute(())?;
        work(self)?;
        self.connection.prepare_cached("COMMIT")?.execute(())?;
        Ok(())
    }

    fn enqueue(&mut self) -> Result<()> {
        for _ in 0..self.batch {
            self.insert.execute((self.next_id, SMALL.get(self.next_id)))?;
            self.next_id += 1;
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<()> {
        let now_ms = std::time::UNIX_EPOCH.elapsed()?.as_millis() as i64;
        let mut rows = self.select.query([now_ms])?;
        while let Some(row) = rows.next()? {
            let (id, attempt): (u64, u32) = (row.get(0)?, row.get(1)?);
            SMALL.check(id, row.get_ref(2)?.as_blob()?)?;
            self.receipts.push((id, attempt + 1));
        }
        for (id, attempt) in &self.receipts {
            self.lease.execute((now_ms + VISIBILITY_MS, attempt, id))?;
        }
        Ok(())
    }

    fn ack(&mut self) -> Result<()> {
        let deleted = self.receipts.drain(..).map(|receipt| self.delete.execute(receipt));
        let held: usize = deleted.sum::<rusqlite::Result<_>>()?;
        ensure!(held as u64 == self.batch, "only {held} of {} acks held", self.batch);
        Ok(())
    }
}
