//! One client of the broker: calls in, encoded replies out.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use leaseq::internal::{Pipeline, check_batch_length};
use leaseq::{Error, ErrorKind, Message, MessageId, Result, Stream};

use super::admin;
use super::backup::Backup;
use super::blocked::{Blocked, Woken};
use super::call::{BackupStep, Call, Get, ListCall, MessageCall, Read};
use super::changes::{Answer, Changes};
use super::consumers::Presence;
use super::listing::Listing;
use super::login::{Login, UNAUTHENTICATED_BYTES};
use super::outbox::{CHUNK_BYTES, Outbox};
use super::pace::{LOOK_COST, Pace};
use super::reply::{Outcome, Refusal, Reply, ReplyEncoder};
use super::rights::Scope;
use super::row::Row;
use super::shared::{Broker, Lookup};
use super::source::{Leased, Source};
use super::subscription::Subscription;
use super::transaction::OpenTransaction;
use crate::served::ServedQueue;
use crate::server::memory::{Account, MemoryWait, Part, SMALL_BYTES};

/// How much is encoded ahead of a client that reads. More would only let its leases run down unseen.
const AHEAD_BYTES: usize = 4 << 20;

/// Its driver makes calls while [`waiting_for`](Self::waiting_for) is `None`. It then awaits
/// [`sync`](Self::sync), and only after that sends the [`output`](Self::output). After it has polled
/// for updates or for a blocked call, it awaits [`deliver`](Self::deliver) before anything else.
///
/// A method that returns a [`Refusal`] has written nothing. The driver passes it to
/// [`reply`](Self::reply), as it does those of its own.
pub(crate) struct Caller<E> {
    pub(super) broker: Rc<Broker>,
    login: Login,
    presence: Presence,
    /// Set by the loop, once the client will send no more.
    has_hung_up: Rc<Cell<bool>>,
    pub(super) changes: Changes,
    pub(super) outbox: Outbox<E>,
    pub(super) account: Rc<Account>,
    pub(super) memory_wait: MemoryWait,
    pub(super) pace: Pace,
    pub(super) blocked: Option<Box<Blocked>>,
    /// How the blocked call has ended, until it is delivered.
    pub(super) woken: Option<Box<Result<Woken>>>,
    pub(super) subscription: Option<Box<Subscription>>,
    backup: Backup,
    /// See [`set_buffering`](Self::set_buffering).
    is_buffering: bool,
    has_ended: bool,
}

/// What must happen before a client's next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitingFor {
    /// The client must send it.
    Input,
    /// The client must read its replies.
    Room,
    /// The engine or the store must wake a blocked call.
    Engine,
    /// Other clients must give back memory.
    Memory,
    /// Other clients must be served.
    Turn,
    /// There is no next call, and the connection must close.
    Close,
}

impl<E: ReplyEncoder> Caller<E> {
    pub(crate) fn new(
        broker: Rc<Broker>,
        peer: Option<SocketAddr>,
        has_hung_up: Rc<Cell<bool>>,
    ) -> Self {
        Self {
            login: Login::new(broker.gate()),
            presence: Presence::new(broker.consumers(), peer),
            has_hung_up,
            changes: Changes::new(broker.served().engine().map(Pipeline::new)),
            outbox: Outbox::default(),
            account: Account::new(broker.budget().clone()),
            memory_wait: MemoryWait::default(),
            pace: Pace::default(),
            blocked: None,
            woken: None,
            subscription: None,
            backup: Backup::default(),
            is_buffering: false,
            has_ended: false,
            broker,
        }
    }

    pub(crate) fn broker(&self) -> &Broker {
        &self.broker
    }

    pub(crate) fn account(&self) -> &Rc<Account> {
        &self.account
    }

    pub(crate) fn pace(&mut self) -> &mut Pace {
        &mut self.pace
    }

    #[inline]
    pub(crate) fn is_authenticated(&self) -> bool {
        self.login.user().is_ok()
    }

    /// Whether its user has been revoked, or it has guessed too often.
    pub(crate) fn is_locked_out(&self) -> bool {
        self.login.is_locked_out()
    }

    pub(crate) async fn authenticate(&mut self, user: &[u8], password: &[u8]) -> Outcome {
        if self.login.attempt(self.broker.gate(), user, password).await? {
            // These were begun with the rights of the user before.
            (self.subscription, self.backup) = Default::default();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn lookup(&self) -> Outcome<Lookup<'_>> {
        let scope = Scope { served: self.broker.served(), user: self.login.user()? };
        Ok(Lookup { broker: &self.broker, scope })
    }

    /// What keeps the next call from being made, if anything here does.
    pub(crate) fn waiting_for(&self) -> Option<WaitingFor> {
        match self.blocked {
            _ if self.has_ended || self.login.is_locked_out() => Some(WaitingFor::Close),
            Some(_) => Some(WaitingFor::Engine),
            None if self.memory_wait.is_waiting() => Some(WaitingFor::Memory),
            None => (!self.has_room()).then_some(WaitingFor::Room),
        }
    }

    /// Runs `call` and writes its reply, unless it blocks.
    pub(crate) async fn call(&mut self, call: Call<'_>) -> Outcome {
        self.lookup()?.scope.authorize(&call)?;
        if self.changes.must_sync_before(&call) {
            self.sync().await;
        }
        self.pace.spend(call.cost()).await;
        if call.stores() {
            self.check_is_heard()?;
        }
        let (broker, account) = (&*self.broker, &self.account);
        let scope = Scope { served: broker.served(), user: self.login.user()? };
        let reply = match call {
            Call::Get(source, get) => {
                self.presence.note(scope.user.name(), &source, &get);
                return self.get(source, get, Leased::default()).await;
            }
            Call::Message(on, call) => {
                match self.changes.message_call((broker, account), on, call).await? {
                    Answer::Now(reply) => reply,
                    Answer::Later(blocked) => {
                        self.blocked = Some(blocked);
                        return Ok(());
                    }
                }
            }
            Call::Append(stream, events, detail) => {
                Reply::Position(self.changes.append(&stream, &events).await?, detail)
            }
            Call::Follow(..) if self.subscription.is_some() => {
                return Err(Refusal::AlreadyFollowing);
            }
            Call::Follow(stream, how) => {
                self.subscription = Some(Subscription::start(broker, stream, *how)?);
                Reply::Done
            }
            Call::Unfollow => {
                self.subscription = None;
                Reply::Done
            }
            // A future is as large as its largest branch, and every connection holds this one. So the
            // rare calls are boxed.
            Call::CommitPosition(stream, name, position) => {
                Box::pin(self.changes.commit_position(&stream, name, position))
                    .await
                    .map(|()| Reply::Done)?
            }
            Call::Find(queue, id) => return Box::pin(self.find(queue, id)).await,
            Call::Read(stream, read) => return Box::pin(self.read(stream, read)).await,
            Call::List(call) => return Box::pin(self.list(call)).await,
            Call::Queue(queue, call) => Box::pin(admin::queue_call(scope, queue, call)).await?,
            Call::Stream(stream, call) => {
                Box::pin(admin::stream_call(scope, account, stream, call)).await?
            }
            Call::Engine(call) => Box::pin(admin::engine_call(scope, call)).await?,
            Call::Backup(step) => {
                let is_start = matches!(step, BackupStep::Start);
                let reply = Box::pin(self.backup.step(broker, account, step)).await?;
                is_start.then(|| scope.user.record("backup", "*", ""));
                reply
            }
        };
        self.reply(Ok(reply));
        Ok(())
    }

    /// Answers a get with what is `leased`, and those that it can add to them. With none, it may block.
    pub(super) async fn get(&mut self, source: Source, get: Get<'_>, leased: Leased) -> Outcome {
        check_batch_length(get.count)?;
        let mut listing = Listing::new(&mut self.outbox, &self.account, &mut self.pace);
        let (outcome, may_wait) = (
            listing.add_leases(&mut self.changes, (&source, &get), leased).await,
            !get.wait.is_zero(),
        );
        let shortage = match outcome {
            Ok(()) if may_wait && listing.is_empty() => None,
            Err(Refusal::Memory(it)) if may_wait && self.account.could_pass(it) => Some(it),
            outcome => return outcome.map(|()| listing.finish(&self.changes)),
        };
        self.blocked = Some(Blocked::get(&self.broker, &self.account, (source, get), shortage)?);
        Ok(())
    }

    async fn find(&mut self, queue: ServedQueue, id: MessageId) -> Outcome {
        match self.broker.served().store().find(queue.name(), id).await? {
            Some(found) => {
                let row = Row::Peeked(&found);
                self.account.reserve_reply(row.bytes())?;
                self.start_reply();
                row.write(&mut self.outbox, &mut self.pace).await;
            }
            None => self.reply(Ok(Reply::Nothing)),
        }
        Ok(())
    }

    /// Answers a read with the events that there are. With none, it may block.
    pub(super) async fn read(&mut self, stream: Stream, read: Read) -> Outcome {
        let mut listing = Listing::new(&mut self.outbox, &self.account, &mut self.pace);
        listing.add_events(&stream, read).await?;
        if listing.is_empty() && !read.wait.is_zero() {
            self.blocked = Some(Blocked::read(&self.broker, stream, read)?);
        } else {
            listing.finish(&self.changes);
        }
        Ok(())
    }

    fn check_is_heard(&self) -> Outcome {
        if self.has_hung_up.get() { Err(Refusal::HungUp) } else { Ok(()) }
    }

    async fn list(&mut self, call: ListCall) -> Outcome {
        let scope = Scope { served: self.broker.served(), user: self.login.user()? };
        let mut listing = Listing::new(&mut self.outbox, &self.account, &mut self.pace);
        let outcome = listing.add(scope, call).await;
        match outcome {
            Ok(()) => listing.finish(&self.changes),
            Err(_) => listing.abandon().await,
        }
        outcome
    }

    /// Stores `messages` as one batch, and answers each as a put of its own. False, with nothing
    /// stored and nothing answered, if the batch is refused.
    pub(crate) async fn put_each(&mut self, queue: &ServedQueue, messages: &[Message<'_>]) -> bool {
        let put = Call::Message(queue.clone(), MessageCall::PutMany(Vec::new(), Duration::ZERO));
        if self.has_hung_up.get() || !self.lookup().is_ok_and(|it| it.scope.authorize(&put).is_ok())
        {
            return false;
        }
        match self.changes.put_batch(queue, messages).await {
            Ok(stored) => {
                stored.into_iter().for_each(|enqueued| self.reply(Ok(Reply::Stored(enqueued))))
            }
            // A second try could store them twice, or wait as long for each as this one has for all.
            Err(error) if error.is_outcome_unknown() || error.kind() == ErrorKind::Unavailable => {
                messages.iter().for_each(|_| self.reply(Err(error.clone().into())));
            }
            Err(_) => return false,
        }
        true
    }

    /// Adds `call` to a transaction, and writes no reply.
    pub(crate) async fn add(&mut self, to: &mut OpenTransaction, call: Call<'_>) -> Outcome {
        self.lookup()?.scope.authorize(&call)?;
        if self.changes.must_sync_before(&call) {
            self.sync().await;
        }
        to.add(call)
    }

    pub(crate) async fn commit(&mut self, transaction: Box<OpenTransaction>) -> Outcome {
        self.check_is_heard()?;
        transaction.commit(&mut self.changes).await.map(|reply| self.reply(Ok(reply)))
    }

    /// Writes one reply. It is held if any change so far, its own or not, is not durable yet.
    pub(crate) fn reply(&mut self, outcome: Outcome<Reply>) {
        match outcome {
            Ok(reply) => self.start_reply().reply(reply),
            Err(Refusal::Memory(shortage)) => {
                self.broker.traffic().memory_refusals.add(1);
                self.reply(Err(self.account.refusal(shortage).into()));
            }
            Err(refusal) => {
                self.broker.traffic().errors.add(1);
                self.start_reply().refusal(&refusal);
            }
        }
    }

    /// Starts one reply that the protocol encodes by itself. It must then write it, and cannot fail.
    pub(crate) fn start_reply(&mut self) -> &mut E {
        if !self.changes.is_durable() {
            self.outbox.hold(self.outbox.end());
        }
        self.outbox.encoder()
    }

    /// Waits for the sync that the held replies need. If it fails, each becomes that error.
    pub(crate) async fn sync(&mut self) {
        match self.changes.sync().await {
            Ok(()) => self.outbox.confirm(),
            Err(error) => {
                tracing::error!(%error, "changes were not made durable");
                self.broker.traffic().errors.add(self.outbox.revoke(&error.into()));
            }
        }
    }

    /// The bytes to send next, which may be only the start of the output. No held reply is among them.
    pub(crate) fn output(&self) -> &[u8] {
        self.outbox.sendable()
    }

    /// The length of the output and of the held replies behind it.
    pub(crate) fn unsent_bytes(&self) -> usize {
        self.outbox.unsent_bytes()
    }

    /// Takes note that the first `count` bytes of the output have been sent.
    pub(crate) fn mark_sent(&mut self, count: usize) {
        self.outbox.mark_sent(count);
        self.count_output();
    }

    /// Whether the client has read enough of its output for more to be written.
    pub(crate) fn has_room(&self) -> bool {
        let limit = self.broker.config().max_unread_bytes;
        let limit = match self.is_authenticated() {
            true if !self.account.budget().has_spare() => limit.min(SMALL_BYTES),
            true if self.is_buffering => limit,
            true => limit.min(AHEAD_BYTES),
            false => UNAUTHENTICATED_BYTES,
        };
        self.unsent_bytes() < limit
    }

    /// Sets whether the output may grow to `max_unread_bytes`, for a client that cannot read yet.
    pub(crate) fn set_buffering(&mut self, is_buffering: bool) {
        self.is_buffering = is_buffering;
    }

    /// Gives back memory before a wait that may be long.
    pub(crate) fn shrink(&mut self) {
        self.outbox.shrink();
        self.count_output();
    }

    /// When the connection is to be closed, unless the client has asked for more of its backup.
    pub(crate) fn backup_deadline(&self) -> Option<Instant> {
        self.backup.deadline()
    }

    /// Takes no more calls. A blocked one is dropped, and in a shutdown it is told so.
    pub(crate) fn end(&mut self, is_shutdown: bool) {
        (self.subscription, self.backup, self.memory_wait) = Default::default();
        self.has_ended = true;
        if self.blocked.take().is_some() && is_shutdown {
            self.say_closed();
        }
    }

    pub(crate) fn say_closed(&mut self) {
        self.reply(Err(Error::new(ErrorKind::Closed, "the server is shutting down").into()));
    }

    /// Gives back the leases whose replies were not sent in full, so that they spend no attempt, and
    /// then frees those replies.
    pub(crate) async fn release_unsent(&mut self) {
        for (queue, receipt) in self.outbox.take_unsent_leases() {
            self.pace.spend(LOOK_COST / 2).await;
            let was_held = self.changes.release_or_let_lapse(&queue, receipt).await;
            self.broker.traffic().unsent_leases.add((was_held == Some(true)).into());
            // A store that is away could take as long to fail each of the others.
            if was_held.is_none() && self.broker.served().engine().is_none() {
                break;
            }
        }
        while self.unsent_bytes() > 0 {
            self.pace.spend(CHUNK_BYTES / 4).await;
            self.outbox.drop_first_chunk();
        }
        self.shrink();
    }

    /// Tells the budget what the output takes now.
    #[inline]
    pub(crate) fn count_output(&mut self) {
        self.account.set(Part::Replies, self.outbox.allocated_bytes());
    }
}
