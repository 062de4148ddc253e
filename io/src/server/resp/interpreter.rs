//! Running one connection's requests, in order.

use std::time::{Duration, Instant};

use super::admin;
use super::args::Args;
use super::greeting::Greeting;
use super::overflow::Overflow;
use super::put_batch::{PutBatch, put_batch};
use super::refusal::{broken_frame, misuse, quote};
use super::verb::{Command, ConnectionVerb, TRANSACTION_CALLS, Verb};
use crate::resp::{Encoder, Request, RequestDecoder};
use crate::server::broker::{
    self, ADMIN_COST, OpenTransaction, Outcome, Refusal, Reply, UNAUTHENTICATED_BYTES, WaitingFor,
};
use crate::server::memory::{MemoryWait, Part, SMALL_BYTES};

const MAX_ARGUMENTS: usize = 2 << 20;
const UNAUTHENTICATED_ARGUMENTS: usize = 16;
/// A turn ends after this many requests or bytes of replies, so that others are served too.
const TURN_REQUESTS: usize = 1024;
const TURN_BYTES: usize = 256 << 10;
/// A store's calls take long, so over one a turn also ends after this time. Otherwise a lease could lapse before it is sent.
const TURN_TIME: Duration = Duration::from_millis(10);

type Caller = broker::Caller<Encoder>;

pub(crate) struct Interpreter {
    greeting: Greeting,
    /// Open from `MULTI` until `EXEC` or `DISCARD`.
    transaction: Option<Box<OpenTransaction>>,
    max_request_bytes: usize,
    /// False for the rest of a turn in which a batch of puts was refused.
    may_batch: bool,
    overflow: Option<Overflow>,
}

impl Interpreter {
    pub(crate) fn new(id: u64, max_connections: usize, max_request_bytes: usize) -> Self {
        let greeting = Greeting::new(id, max_connections);
        Self { greeting, transaction: None, max_request_bytes, may_batch: true, overflow: None }
    }

    /// Runs no more requests, and answers each with an error.
    pub(crate) fn refuse_the_rest(&mut self) {
        (self.transaction, self.overflow) = (None, Some(Overflow::default()));
    }

    /// Runs one turn's requests and waits for their sync, so that all output may then be sent.
    pub(crate) async fn serve(
        &mut self,
        input: &mut RequestDecoder,
        caller: &mut Caller,
    ) -> WaitingFor {
        let (mut served, turn_end) = (0, caller.unsent_bytes() + TURN_BYTES);
        let began = caller.broker().served().engine().is_none().then(Instant::now);
        self.may_batch = true;
        let waiting_for = loop {
            if let Some(overflow) = self.overflow.as_mut().filter(|_| !caller.is_locked_out()) {
                break overflow.serve(input, caller);
            }
            if let Some(waiting_for) = caller.waiting_for() {
                break waiting_for;
            }
            if served >= TURN_REQUESTS
                || caller.unsent_bytes() >= turn_end
                || served > 0 && began.is_some_and(|it| it.elapsed() > TURN_TIME)
            {
                break WaitingFor::Turn;
            }
            match self.serve_next(input, caller).await {
                0 => break WaitingFor::Input,
                count => served += count,
            }
            caller.count_output();
        };
        caller.count_output();
        // Before the sync, which may be long. The rest of a turn's input is moved only if memory is short.
        if waiting_for != WaitingFor::Turn {
            input.shrink();
        }
        if !caller.account().budget().has_spare() {
            input.trim();
        }
        caller.account().set(Part::Requests, input.allocated_bytes());
        if input.is_idle() {
            *caller.memory_wait() = MemoryWait::default();
        }
        caller.sync().await;
        waiting_for
    }

    /// How much of `wanted` bytes `input` may be fed now. With no room for its unfinished request the
    /// answer is 0, and the request then waits or has been refused.
    pub(crate) fn room_for_input(
        &mut self,
        input: &mut RequestDecoder,
        caller: &mut Caller,
        wanted: usize,
    ) -> usize {
        if let small @ 1.. = SMALL_BYTES.saturating_sub(input.pending_bytes()) {
            let may_read_ahead = caller.is_authenticated() && caller.account().budget().has_spare();
            return if may_read_ahead { wanted } else { small };
        }
        let Err(shortage) = caller.account().take(Part::Requests, input.growth(wanted)) else {
            caller.memory_wait().note_progress();
            return wanted;
        };
        if let Some(overflow) = &mut self.overflow {
            input.discard_unfinished().then(|| overflow.add_discarded());
        } else if let Err(refusal) = caller.wait_for_memory(shortage)
            && input.discard_unfinished()
        {
            caller.broker().traffic().commands.add(1);
            self.refuse(refusal, caller);
        }
        0
    }

    /// Serves the next request, or a batch of puts, and returns how many requests that was.
    async fn serve_next(&mut self, input: &mut RequestDecoder, caller: &mut Caller) -> usize {
        match caller.is_authenticated() {
            true => input.set_limits(MAX_ARGUMENTS, self.max_request_bytes),
            false => input.set_limits(UNAUTHENTICATED_ARGUMENTS, UNAUTHENTICATED_BYTES),
        }
        let request = match input.decode() {
            Ok(Some(request)) => request,
            Ok(None) => return 0,
            Err(error) => {
                tracing::warn!(%error, "closing a connection");
                caller.broker().traffic().broken_frames.add(1);
                caller.reply(Err(broken_frame(error)));
                caller.end(false);
                return 1;
            }
        };
        if self.may_batch && self.transaction.is_none() && caller.is_authenticated() {
            match put_batch(request, self.max_request_bytes, caller).await {
                PutBatch::Stored { requests: count, later_bytes } => {
                    input.skip(later_bytes);
                    return count;
                }
                // Each later put of this batch would start a batch of its own that is refused too,
                // at a cost that grows with the square of their number. So this turn tries no more.
                PutBatch::Refused => self.may_batch = false,
                PutBatch::None => {}
            }
        }
        match self.run(request, caller).await {
            Ok(()) => caller.memory_wait().note_progress(),
            Err(Refusal::Memory(shortage)) => match caller.wait_for_memory(shortage) {
                Ok(()) => {
                    input.rewind();
                    return 1;
                }
                Err(refusal) => self.refuse(refusal, caller),
            },
            Err(refusal) => self.refuse(refusal, caller),
        }
        caller.broker().traffic().commands.add(1);
        1
    }

    fn refuse(&mut self, refusal: Refusal, caller: &mut Caller) {
        self.transaction.iter_mut().for_each(|transaction| transaction.abort());
        caller.reply(Err(refusal));
    }

    /// Runs one command. If this fails, no reply has been written.
    async fn run(&mut self, request: Request<'_>, caller: &mut Caller) -> Outcome {
        let name = request.get(0).unwrap_or_default();
        let command = match Command::named(name) {
            Some(command) if caller.is_authenticated() || command.is_greeting() => command,
            None if caller.is_authenticated() => {
                return Err(misuse(format!("unknown command {}; see COMMAND LIST", quote(name))));
            }
            _ => return Err(Refusal::NotLoggedIn),
        };
        let mut args = Args::new(&command.syntax, request);
        match (command.verb, &mut self.transaction) {
            (Verb::Exec, open) => {
                let transaction = open.take().ok_or_else(|| misuse("EXEC without MULTI"))?;
                args.end()?;
                caller.commit(transaction).await?;
            }
            (Verb::Discard, open) => {
                args.end()?;
                open.take().ok_or_else(|| misuse("DISCARD without MULTI"))?;
                caller.reply(Ok(Reply::Done));
            }
            (Verb::Quit, _) => {
                caller.reply(Ok(Reply::Done));
                caller.end(false);
            }
            (_, Some(open)) => {
                let (bytes, arguments) = (request.as_bytes().len(), request.iter().len());
                open.count_request(bytes, arguments, self.max_request_bytes)?;
                add_to_transaction(open, command, args, caller).await?;
                caller.start_reply().status("QUEUED");
            }
            (Verb::Multi, open) => {
                args.end()?;
                *open = Some(OpenTransaction::new(caller.broker(), caller.account()));
                caller.reply(Ok(Reply::Done));
            }
            (Verb::Call(how), _) => caller.call(how.decode(&mut args, caller.lookup()?)?).await?,
            (Verb::Connection(verb), _) => {
                if matches!(verb, ConnectionVerb::Info | ConnectionVerb::Command) {
                    caller.pace().spend(ADMIN_COST).await;
                }
                Box::pin(self.greeting.run(verb, args, caller)).await?;
            }
            (Verb::Claim, _) => {
                return Err(misuse(
                    "I.CLAIM without MULTI; a claim commits together with the work that it guards",
                ));
            }
        }
        Ok(())
    }
}

async fn add_to_transaction(
    open: &mut OpenTransaction,
    command: &Command,
    mut args: Args<'_>,
    caller: &mut Caller,
) -> Outcome {
    match (command.verb, command.name()) {
        (Verb::Call(how), name) if TRANSACTION_CALLS.contains(&name) => {
            caller.add(open, how.decode(&mut args, caller.lookup()?)?).await
        }
        (Verb::Claim, _) => {
            let claim = admin::claim(&mut args)?;
            caller.lookup()?.scope.authorize_claim(claim)?;
            args.end().and_then(|()| open.claim(claim))
        }
        (_, name) => Err(misuse(format!(
            "{name} cannot be part of a transaction; send it in a pipeline without MULTI"
        ))),
    }
}
