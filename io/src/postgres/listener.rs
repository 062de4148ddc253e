//! Hearing of other processes' writes through `LISTEN`, on a connection and a thread that start with the first wait.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use leaseq::Result;
use leaseq::admission::Backoff;
use leaseq::document::Watcher;
use leaseq::internal::{Mutex, PerProcess, spawn};

use super::connection::Connection;
use super::failure::Failure;
use super::pool::Pool;
use super::pooler;

/// How soon the thread notices that its store has been dropped.
const LOOK: Duration = Duration::from_secs(1);
/// The kernel of a server that hangs still answers keepalives, so the server itself is asked this often.
const PING: Duration = Duration::from_secs(30);
const RECONNECT: Backoff = Backoff::exponential(Duration::from_millis(100), Duration::from_secs(5));

/// A forked child starts its own.
pub(super) struct Listener(PerProcess<Mutex<State>>);

#[derive(Default)]
struct State {
    watchers: Vec<Watcher>,
    has_thread: bool,
    is_listening: bool,
    /// A call has failed since the connection was made, so others may have moved on to another server.
    is_in_doubt: bool,
}

impl Listener {
    pub(super) fn new() -> Self {
        Self(PerProcess::new())
    }

    fn state(&self) -> &Mutex<State> {
        self.0.get_or_init(Mutex::default)
    }

    /// Makes the thread connect anew.
    pub(super) fn doubt(&self) {
        self.state().lock().is_in_doubt = true;
    }

    /// Under the lock, so that no receiver finds `is_listening` set before its watcher has heard of the gap.
    fn tell(&self, topic: &str, is_listening: bool) {
        let mut state = self.state().lock();
        state.watchers.retain(|watcher| !watcher.is_gone());
        state.watchers.iter().for_each(|watcher| watcher.changed(topic));
        state.is_listening = is_listening;
    }
}

/// See [`DocumentStore::watch`](leaseq::document::DocumentStore::watch).
pub(super) fn watch(pool: &Arc<Pool>, watcher: &Watcher) -> bool {
    let mut state = pool.listener.state().lock();
    if !state.watchers.contains(watcher) {
        state.watchers.push(watcher.clone());
        watcher.changed("");
    }
    if !state.has_thread {
        let pool = Arc::downgrade(pool);
        state.has_thread = spawn("leaseq-listener", move || run(&pool)).is_ok();
    }
    state.is_listening
}

fn run(pool: &Weak<Pool>) {
    let mut failures = 0;
    while let Some(connected) = pool.upgrade().map(|pool| listen(&pool)) {
        match connected {
            Ok(None) => return tracing::debug!("behind a pooler, waiting receives poll"),
            Ok(Some((connection, statement))) => {
                failures = 0;
                pass_on(pool, connection, &statement);
            }
            Err(error) => tracing::debug!(%error, "waiting receives poll for now"),
        }
        failures += 1;
        thread::sleep(RECONNECT.delay(failures));
    }
}

/// A connection that listens, and the statement that made it so. `None` behind a pooler, which might lend the session
/// to another client.
fn listen(pool: &Pool) -> Result<Option<(Connection, String)>> {
    pool.listener.state().lock().is_in_doubt = false;
    let connection = pool.connect()?;
    let statement = connection.call(async |client| {
        if !pooler::is_direct(client).await? {
            return Ok(None);
        }
        let rows =
            client.query_typed("SELECT 'LISTEN ' || quote_ident(leaseq_channel())", &[]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let statement: String = row.try_get(0)?;
        client.batch_execute(&statement).await.map(|()| Some(statement))
    });
    Ok(statement
        .map_err(|failure| pool.explain("listen to", &failure))?
        .map(|statement| (connection, statement)))
}

/// Returns when the connection ends or is in doubt, or the store is dropped.
fn pass_on(pool: &Weak<Pool>, mut connection: Connection, statement: &str) {
    let (mut heard, mut heard_at) = (Ok(Some(String::new())), Instant::now());
    while let Some(pool) = pool.upgrade() {
        let is_in_doubt = pool.listener.state().lock().is_in_doubt;
        let ping = || connection.call(async |client| client.batch_execute(statement).await);
        match heard {
            _ if is_in_doubt => return pool.listener.tell("", false),
            Ok(Some(topic)) => {
                heard_at = Instant::now();
                pool.listener.tell(&topic, true);
            }
            Err(Failure::Timeout(_)) if heard_at.elapsed() < PING => {}
            Err(Failure::Timeout(_)) if ping().is_ok() => heard_at = Instant::now(),
            _ => return pool.listener.tell("", false),
        }
        drop(pool);
        heard = connection.next_topic(LOOK);
    }
}
