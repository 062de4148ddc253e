//! One connection, which its caller's thread drives, so that a statement costs no switch of threads.

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::{task, time};
use tokio_postgres::{AsyncMessage, Client, Config, Error, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::Failure;
use super::pooler;
use super::query::Query;

/// How long we wait for a statement to end once it is cancelled. The server's error proves that it was undone,
/// while our own timeout leaves the outcome unknown.
const GRACE: Duration = Duration::from_secs(1);

/// It may be dropped anywhere, but not used on a thread that is running async tasks. Behind a pooler nothing is set or
/// prepared in its session, which may be lent to others.
pub(super) struct Connection {
    client: Client,
    /// By their texts. `None` unless the session is its own, and has been given leaseq's settings.
    prepared: Option<RefCell<HashMap<&'static str, Statement>>>,
    tls: MakeRustlsConnect,
    /// Whether a commit has stopped waiting for its standby. The server reports that one as a success.
    is_unreplicated: Arc<AtomicBool>,
    /// The payloads of notifications.
    topics: UnboundedReceiver<String>,
    runtime: LocalRuntime,
    reply_timeout: Duration,
}

impl Connection {
    pub(super) fn open(
        config: &Config,
        tls: &MakeRustlsConnect,
        connect_timeout: Duration,
        reply_timeout: Duration,
    ) -> Result<Self, Failure> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = LocalRuntime(Some(runtime.map_err(Failure::System)?));
        let (is_unreplicated, (tell, topics)) =
            (Arc::new(AtomicBool::new(false)), unbounded_channel());
        let warned = is_unreplicated.clone();
        let client = runtime.run(connect_timeout, async {
            let (client, mut socket) = config.connect(tls.clone()).await?;
            task::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await {
                    match message {
                        AsyncMessage::Notice(it) if it.routine() == Some("SyncRepWaitForLSN") => {
                            warned.store(true, SeqCst)
                        }
                        AsyncMessage::Notification(it) => drop(tell.send(it.payload().to_owned())),
                        _ => {}
                    }
                }
            });
            Ok(client)
        })?;
        Ok(Self {
            client,
            prepared: None,
            tls: tls.clone(),
            is_unreplicated,
            topics,
            runtime,
            reply_timeout,
        })
    }

    /// Unless it leads to a pooler, gives the session the settings that each change would make, and prepares statements
    /// from now on. That saves the server about a quarter of its work.
    pub(super) fn made_own(mut self) -> Result<Self, Failure> {
        let timeout_ms = self.reply_timeout.as_millis();
        let settings = format!(
            "SELECT leaseq_begin({timeout_ms}, false); SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan"
        );
        let is_own = self.call(async |client| match pooler::is_direct(client).await? {
            true => client.batch_execute(&settings).await.map(|()| true),
            false => Ok(false),
        })?;
        self.prepared = is_own.then(RefCell::default);
        Ok(self)
    }

    /// Polls the socket without blocking, to see whether the server closed the connection while it was
    /// idle.
    pub(super) fn is_open(&self) -> bool {
        let listen = async {
            // The first turn polls the socket, and the second runs its task.
            task::yield_now().await;
            task::yield_now().await;
            Ok(())
        };
        self.runtime.run(GRACE, listen).is_ok() && !self.client.is_closed()
    }

    /// After a timeout it must not be used again: the cancel may still be on its way.
    pub(super) fn call<T>(
        &self,
        call: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let mut work = pin!(call(&self.client));
        match self.runtime.run(self.reply_timeout, &mut work) {
            // Closing the socket would not end a backend that waits for a lock or a standby.
            Err(timeout @ Failure::Timeout(_)) => {
                let cancelled = async {
                    let _ = self.client.cancel_token().cancel_query(self.tls.clone()).await;
                    work.await
                };
                match self.runtime.run(GRACE, cancelled) {
                    Err(refusal) if refusal.is_refusal() && !refusal.is_contention() => {
                        Err(refusal)
                    }
                    _ if self.is_unreplicated.load(SeqCst) => Err(Failure::Unreplicated),
                    _ => Err(timeout),
                }
            }
            _ if self.is_unreplicated.load(SeqCst) => Err(Failure::Unreplicated),
            outcome => outcome,
        }
    }

    /// The rows end when the server is ready again, which is after the commit.
    pub(super) fn query(&self, query: &Query) -> Result<Vec<Row>, Failure> {
        let Some(prepared) = &self.prepared else {
            return self
                .call(async |client| client.query_typed(query.sql, &query.parameters()).await);
        };
        let (sql, parameters) = query.in_own_session();
        let (values, kinds): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
        self.call(async |client| {
            let known = prepared.borrow().get(sql).cloned();
            let statement = if let Some(known) = known {
                known
            } else {
                client.prepare_typed(sql, &kinds).await?
            };
            prepared.borrow_mut().entry(sql).or_insert_with(|| statement.clone());
            client.query(&statement, &values).await
        })
    }

    /// The payload of the next notification, or `None` once the connection has ended.
    pub(super) fn next_topic(&mut self, timeout: Duration) -> Result<Option<String>, Failure> {
        self.runtime.run(timeout, async { Ok(self.topics.recv().await) })
    }
}

/// A runtime that can be dropped inside another.
struct LocalRuntime(Option<Runtime>);

impl LocalRuntime {
    fn run<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let runtime = self.0.as_ref().expect("only the drop takes the runtime");
        let outcome = runtime.block_on(async { time::timeout(limit, work).await });
        Ok(outcome.map_err(|_| Failure::Timeout(limit))??)
    }
}

impl Drop for LocalRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
