//! One connection's state, with no socket: requests in, reply bytes out.
//!
//! Commands run one by one, in order. Changes go through a [`Pipeline`], so a run of them shares one
//! sync, and [`Session::serve`] returns only when every reply that it wrote may be sent.

mod admin;
mod args;
mod backup;
mod blocked;
mod follow;
mod greeting;
mod inbox;
mod messages;
mod multi;
mod put_run;
mod refusal;
mod replies;
mod rows;
mod streams;
mod verb;

use std::rc::Rc;

use leaseq::Queue;
use leaseq::internal::Pipeline;

use self::args::Args;
use self::backup::Backup;
use self::blocked::Blocked;
use self::follow::Following;
use self::multi::Multi;
use self::put_run::Run;
use self::refusal::{Outcome, Refusal};
use self::replies::Replies;
use self::verb::Verb;
use super::service::Service;
use crate::resp::{Request, RequestDecoder};

const MAX_ARGUMENTS: usize = 2 << 20;
/// What a client that has not authenticated may send in one request, and leave unread.
const STRANGER_ARGUMENTS: usize = 16;
const STRANGER_BYTES: usize = 4 << 10;
/// A turn ends after this many requests or bytes of replies, so that others are served too.
const TURN_REQUESTS: usize = 1024;
const TURN_BYTES: usize = 256 << 10;

pub(super) struct Session {
    id: u64,
    name: Option<String>,
    service: Rc<Service>,
    is_authenticated: bool,
    wrong_passwords: u8,
    has_ended: bool,
    replies: Replies,
    pipeline: Pipeline,
    /// Whether the pipeline holds messages or events that readers do not see yet.
    has_unseen_puts: bool,
    multi: Option<Box<Multi>>,
    blocked: Option<Box<Blocked>>,
    following: Option<Following>,
    backup: Option<Box<Backup>>,
}

/// What a session needs before it can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// More requests.
    Input,
    /// The client must read its replies.
    Room,
    /// A command waits for a message, or for room in a queue.
    Engine,
    /// Nothing: it has made way for others.
    Turn,
    /// It will run no more commands.
    End,
}

impl Session {
    pub(super) fn new(id: u64, service: Rc<Service>) -> Self {
        Self {
            id,
            name: None,
            is_authenticated: service.options.password.is_none(),
            wrong_passwords: 0,
            has_ended: false,
            replies: Replies::default(),
            pipeline: Pipeline::new(&service.engine),
            has_unseen_puts: false,
            multi: None,
            blocked: None,
            following: None,
            backup: None,
            service,
        }
    }

    /// Runs one turn's requests, and waits until their changes are durable.
    pub(super) async fn serve(&mut self, requests: &mut RequestDecoder) -> Need {
        let turn_end = self.output().len() + TURN_BYTES;
        let (mut served, mut may_batch) = (0, true);
        let need = loop {
            if let Some(need) = self.hindrance() {
                break need;
            }
            if served >= TURN_REQUESTS || self.output().len() >= turn_end {
                break Need::Turn;
            }
            if self.replies.continue_listing() {
                continue;
            }
            match self.serve_next(requests, &mut may_batch).await {
                0 => break Need::Input,
                count => served += count,
            }
        };
        self.commit().await;
        need
    }

    /// The bytes to send next.
    pub(super) fn output(&self) -> &[u8] {
        self.replies.unsent()
    }

    /// Takes note that the socket has taken the first `count` bytes of the output.
    pub(super) fn mark_sent(&mut self, count: usize) {
        self.replies.mark_sent(count);
    }

    /// Gives back memory before a wait that may be long.
    pub(super) fn shrink(&mut self) {
        self.replies.shrink();
    }

    pub(super) fn has_room(&self) -> bool {
        let limit = self.service.options.max_unread_bytes;
        self.output().len() < if self.is_authenticated { limit } else { STRANGER_BYTES }
    }

    pub(super) fn is_authenticated(&self) -> bool {
        self.is_authenticated
    }

    /// Takes no more requests. An open transaction is forgotten, and a blocked command is answered.
    pub(super) fn end(&mut self, is_shutdown: bool) {
        (self.has_ended, self.multi, self.following) = (true, None, None);
        self.backup = None;
        if self.blocked.take().is_some() && is_shutdown {
            self.answered(self.replies.end(), Err(Refusal::shutdown()));
        }
    }

    /// Writes more of the last reply, and says whether that was all.
    pub(super) async fn finish_reply(&mut self) -> bool {
        self.commit().await;
        while self.has_room() {
            if !self.replies.continue_listing() {
                return true;
            }
        }
        false
    }

    /// Gives back the leases whose replies the socket never took, so that they spend no attempt.
    pub(super) async fn release_unsent(&mut self) {
        for (queue, receipt) in self.replies.take_unsent_leases() {
            match self.pipeline.release(&queue, receipt).await {
                Ok(held) => self.service.traffic.unsent_leases.add(held.into()),
                Err(error) => tracing::debug!(%error, %receipt, "an unsent lease is left to lapse"),
            }
        }
    }

    fn hindrance(&self) -> Option<Need> {
        match self {
            Self { has_ended: true, .. } => Some(Need::End),
            Self { blocked: Some(_), .. } => Some(Need::Engine),
            _ => (!self.has_room()).then_some(Need::Room),
        }
    }

    /// Serves the next request, or a run of them, and returns how many that was.
    async fn serve_next(&mut self, requests: &mut RequestDecoder, may_batch: &mut bool) -> usize {
        match self.is_authenticated {
            true => requests.set_limits(MAX_ARGUMENTS, self.service.options.max_request_bytes),
            false => requests.set_limits(STRANGER_ARGUMENTS, STRANGER_BYTES),
        }
        let request = match requests.decode() {
            Ok(Some(request)) => request,
            Ok(None) => return 0,
            Err(error) => {
                tracing::warn!(%error, "closing a connection");
                self.service.traffic.broken_frames.add(1);
                self.has_ended = true;
                self.answered(self.replies.end(), Err(error.into()));
                return 1;
            }
        };
        match if *may_batch { self.put_run(request).await } else { Run::None } {
            Run::Stored { more, bytes } => {
                requests.skip(bytes);
                return 1 + more;
            }
            // Trying again from each later request would cost the square of the run's length.
            Run::Refused => *may_batch = false,
            Run::None => {}
        }
        self.execute(request).await;
        1
    }

    async fn execute(&mut self, request: Request<'_>) {
        self.service.traffic.commands.add(1);
        let command = Args::open(request);
        if !self.pipeline.is_durable()
            && command.as_ref().is_ok_and(|args| args.verb().must_see_changes(self.has_unseen_puts))
        {
            self.commit().await;
        }
        let start = self.replies.end();
        let outcome = match command {
            Ok(args) if self.is_authenticated || args.verb().is_greeting() => self.run(args).await,
            _ if !self.is_authenticated => Err(Refusal::no_auth("authenticate first, with AUTH")),
            command => command.map(drop),
        };
        if let (Err(_), Some(multi)) = (&outcome, &mut self.multi) {
            multi.abort();
        }
        if self.blocked.is_none() {
            self.answered(start, outcome);
        }
    }

    /// A command writes its reply only once nothing can fail.
    async fn run(&mut self, args: Args<'_>) -> Outcome {
        match args.verb() {
            Verb::Exec => self.exec(args).await,
            Verb::Discard => self.discard_multi(args),
            Verb::Quit => self.quit(),
            _ if self.multi.is_some() => self.add_to_multi(args),
            Verb::Multi => self.begin_multi(args),
            Verb::Put => self.put(args).await,
            Verb::PutMany => self.put_many(args).await,
            Verb::Get => self.get(args).await,
            Verb::Ack => self.ack(args).await,
            Verb::Nack => self.nack(args).await,
            Verb::Release => self.release(args).await,
            Verb::Extend => self.extend(args).await,
            Verb::Append | Verb::AppendMany => self.append(args).await,
            Verb::Claim => Err(inbox::outside_multi()),
            Verb::Connection(verb) => self.connection_command(verb, args),
            // Boxed, so that the rare commands do not add to the size of every connection.
            Verb::Admin(verb) => Box::pin(self.admin_command(verb, args)).await,
            Verb::Stream(verb) => Box::pin(self.stream_command(verb, args)).await,
            Verb::Backup => Box::pin(self.backup_command(args)).await,
            Verb::Inbox(verb) => Box::pin(self.inbox_command(verb, args)).await,
        }
    }

    /// Completes the reply that began at `start`.
    fn answered(&mut self, start: usize, outcome: Outcome) {
        if let Err(refusal) = outcome {
            self.service.traffic.errors.add(1);
            refusal.write(&mut self.replies.out);
        }
        if !self.pipeline.is_durable() {
            self.replies.hold(start);
        }
    }

    /// Waits for the sync that the held replies need. If it fails, each becomes that error.
    async fn commit(&mut self) {
        self.has_unseen_puts = false;
        if self.pipeline.is_durable() {
            return;
        }
        match self.pipeline.durable().await {
            Ok(()) => self.replies.confirm(),
            Err(error) => {
                tracing::error!(%error, "changes were not made durable");
                self.service.traffic.errors.add(self.replies.revoke(&error.into()));
            }
        }
    }

    fn queue(&self, args: &mut Args<'_>) -> Outcome<Queue> {
        Ok(self.service.engine.queue(args.text("a queue name")?)?)
    }

    fn ok(&mut self) -> Outcome {
        self.replies.out.status("OK");
        Ok(())
    }

    fn count(&mut self, count: impl Into<u64>) -> Outcome {
        self.replies.out.integer(count.into());
        Ok(())
    }
}
