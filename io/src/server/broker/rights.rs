//! Which right each call needs. A call passes through [`Scope::authorize`] before any of it runs.

use leaseq::{Result, Setting, Stream};

use super::call::{Call, EngineCall, ListCall, MessageCall, QueueCall, StreamCall};
use super::source::Source;
use crate::served::{Served, ServedQueue};
use crate::server::access::{Need, User};

/// The engine or the store as one user sees it.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) served: &'a Served,
    pub(crate) user: &'a User,
}

impl Scope<'_> {
    #[inline]
    pub(crate) fn queue(self, name: &str) -> Result<ServedQueue> {
        self.user.check(Need::ANY, name).and_then(|()| self.served.queue(name))
    }

    #[inline]
    pub(crate) fn stream(self, name: &str) -> Result<Stream> {
        self.user.check(Need::ANY, name).and_then(|()| self.served.stream(name))
    }

    /// No arm has a wildcard, so a new call does not compile before it is given a right.
    #[inline]
    pub(crate) fn authorize(self, call: &Call<'_>) -> Result<()> {
        use MessageCall::{Ack, AckEach, AckMany, Extend, Nack, Put, PutMany, Release};
        let (need, name) = match call {
            Call::Message(queue, Put(..) | PutMany(..)) => (Need::PRODUCE, queue.name()),
            Call::Message(
                queue,
                Ack(_) | AckMany(_) | AckEach(_) | Nack(..) | Release(..) | Extend(..),
            )
            | Call::Get(Source::Queue(queue), _) => (Need::CONSUME, queue.name()),
            Call::Get(Source::Set(_, set), _) => {
                return set.queues().try_for_each(|(name, _)| self.user.check(Need::CONSUME, name));
            }
            Call::Find(queue, _)
            | Call::List(ListCall::Peek(queue, _) | ListCall::DeadLetters(queue, _)) => {
                (Need::READ, queue.name())
            }
            Call::Append(stream, ..) => (Need::PRODUCE, stream.name()),
            Call::CommitPosition(stream, ..) => (Need::CONSUME, stream.name()),
            Call::Follow(stream, _) | Call::Read(stream, _) => (Need::FOLLOW, stream.name()),
            // These list only what the user may see.
            Call::List(ListCall::Queues | ListCall::Streams | ListCall::Schedules)
            | Call::Unfollow => return Ok(()),
            Call::Queue(queue, call) => return self.authorize_on_queue(queue, call),
            Call::Stream(stream, call) => (need_on_stream(call), stream.name()),
            Call::Engine(call) => return self.authorize_on_engine(call),
            Call::Backup(_) => return self.user.check_everywhere(Need::ADMIN),
        };
        self.user.check(need, name)
    }

    /// For an inbox claim, whose consumer's name is matched as a queue's is.
    pub(crate) fn authorize_claim(self, [consumer, ..]: [&str; 3]) -> Result<()> {
        self.user.check(Need::CONSUME, consumer)
    }

    pub(super) fn authorize_on_queue(self, queue: &ServedQueue, call: &QueueCall) -> Result<()> {
        use QueueCall::{
            Alter, Drop, Each, Edit, Move, Pause, Purge, RedriveAll, Resume, Settings, Stats,
        };
        // An admin of one queue could otherwise put messages into any other.
        let targets = match call {
            Settings | Stats => return self.user.check(Need::ANY, queue.name()),
            Move(target, _) => vec![target.name()],
            Alter(settings) => settings.iter().filter_map(route).collect(),
            Each(..) | RedriveAll | Edit(..) | Purge | Pause | Resume | Drop => Vec::new(),
        };
        self.user.check(Need::ADMIN, queue.name())?;
        targets.into_iter().try_for_each(|target| self.user.check(Need::PRODUCE, target))
    }

    /// The rest of the right to set or remove a schedule. It is apart from `authorize`, since a store must be asked. False if
    /// there is none of that name, and the user would have no right to one that appeared meanwhile.
    pub(super) async fn authorize_schedule(self, name: &str) -> Result<bool> {
        // The refusal names no queue, since the user may have no right to know of it.
        let Err(refusal) = self.user.check_everywhere(Need::ADMIN) else { return Ok(true) };
        match self.served.scheduled_queue(name).await? {
            Some(queue) if !self.user.may(Need::ADMIN, &queue) => Err(refusal),
            queue => Ok(queue.is_some()),
        }
    }

    fn authorize_on_engine(self, call: &EngineCall<'_>) -> Result<()> {
        match call {
            EngineCall::DeclareQueue(spec) => {
                self.user.check(Need::ADMIN, spec.name())?;
                spec.settings()
                    .dead_letter_to
                    .iter()
                    .try_for_each(|it| self.user.check(Need::PRODUCE, it))
            }
            EngineCall::DeclareStream(spec) => self.user.check(Need::ADMIN, spec.name()),
            EngineCall::Schedule(schedule) => self.user.check(Need::ADMIN, &schedule.parts().queue),
            EngineCall::Unschedule(_) | EngineCall::Sync => Ok(()),
            EngineCall::IsClaimed(claim) => self.authorize_claim(*claim),
            EngineCall::PruneClaims(_) => self.user.check_everywhere(Need::ADMIN),
        }
    }
}

fn need_on_stream(call: &StreamCall<'_>) -> Need {
    match call {
        StreamCall::Emit { .. } => Need::PRODUCE,
        StreamCall::Tip | StreamCall::Settings | StreamCall::Stats => Need::ANY,
        StreamCall::Seek(_) | StreamCall::Position(_) => Need::FOLLOW,
        StreamCall::Forget(_) => Need::CONSUME,
        StreamCall::Drop => Need::ADMIN,
    }
}

fn route(setting: &Setting) -> Option<&str> {
    if let Setting::DeadLetterTo(target) = setting { target.as_deref() } else { None }
}
