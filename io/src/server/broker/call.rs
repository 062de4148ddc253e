//! What a client can ask for.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use leaseq::{
    Message, MessageId, Nack, NewEvent, Page, QueueSpec, Receipt, Receive, Schedule, Setting,
    Stream, StreamPosition, StreamSpec,
};

use super::pace::{ADMIN_COST, LOOK_COST, STEP_COST};
use super::source::Source;
use crate::operator::Action;
use crate::served::ServedQueue;

/// A call and the queue or stream that it is about. Payloads are borrowed from the request.
pub(crate) enum Call<'a> {
    Message(ServedQueue, MessageCall<'a>),
    Get(Source, Get<'a>),
    Find(ServedQueue, MessageId),
    Append(Stream, Vec<NewEvent<&'a [u8]>>, Detail),
    /// Stores where the follower of this name resumes.
    CommitPosition(Stream, &'a str, StreamPosition),
    Read(Stream, Read),
    Follow(Stream, Box<Follow<'a>>),
    Unfollow,
    List(ListCall),
    Queue(ServedQueue, QueueCall),
    Stream(Stream, StreamCall<'a>),
    Engine(EngineCall<'a>),
    Backup(BackupStep),
}

/// How much a reply tells of a lease, an event or a position. The broker only passes it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    Brief,
    Full,
}

/// What producers and consumers ask of a queue. A put's `Duration` is how long it waits for room.
pub(crate) enum MessageCall<'a> {
    Put(Message<'a>, Duration),
    PutMany(Vec<Message<'a>>, Duration),
    /// Apart from `AckMany`, so that one receipt needs no allocation.
    Ack(Receipt),
    AckMany(Vec<Receipt>),
    AckEach(Vec<Receipt>),
    Nack(Receipt, Nack),
    Release(Receipt, Duration),
    Extend(Receipt, Duration),
}

pub(crate) struct Get<'a> {
    pub(crate) count: usize,
    pub(crate) max_bytes: usize,
    pub(crate) visibility: Option<Duration>,
    pub(crate) consumer: Option<Cow<'a, str>>,
    pub(crate) wait: Duration,
    pub(crate) detail: Detail,
}

#[derive(Clone, Copy)]
pub(crate) struct Read {
    pub(crate) after: StreamPosition,
    pub(crate) count: usize,
    /// How long it waits for a first event.
    pub(crate) wait: Duration,
    pub(crate) detail: Detail,
}

pub(crate) struct Follow<'a> {
    /// `None` is the tip.
    pub(crate) after: Option<StreamPosition>,
    /// A follower's name. If it has committed a position it starts there, whatever `after` is.
    pub(crate) name: Option<&'a str>,
    pub(crate) capacity: Option<usize>,
    pub(crate) detail: Detail,
}

/// The calls that change nothing, and are answered with any number of rows.
pub(crate) enum ListCall {
    Peek(ServedQueue, Page),
    DeadLetters(ServedQueue, Page),
    Queues,
    Schedules,
    Streams,
}

/// What operators ask of a queue.
pub(crate) enum QueueCall {
    Settings,
    Stats,
    Each(Action, Vec<MessageId>),
    RedriveAll,
    /// To this queue.
    Move(ServedQueue, Vec<MessageId>),
    Edit(MessageId, Vec<u8>),
    Alter(Vec<Setting>),
    Purge,
    Pause,
    Resume,
    Drop,
}

pub(crate) enum StreamCall<'a> {
    Emit { payload: &'a [u8], key: Option<&'a [u8]> },
    Tip,
    Seek(SystemTime),
    Position(&'a str),
    Forget(&'a str),
    Settings,
    Stats,
    Drop,
}

pub(crate) enum EngineCall<'a> {
    DeclareQueue(Box<QueueSpec>),
    DeclareStream(Box<StreamSpec>),
    Schedule(Box<Schedule>),
    Unschedule(&'a str),
    Sync,
    /// Asks about the inbox claim of a consumer, a source and an id.
    IsClaimed([&'a str; 3]),
    PruneClaims(Duration),
}

pub(crate) enum BackupStep {
    Start,
    Next,
    Stop,
}

impl Call<'_> {
    /// Whether a repeat of it would store a message or an event twice.
    #[inline]
    pub(super) fn stores(&self) -> bool {
        matches!(
            self,
            Self::Message(_, MessageCall::Put(..) | MessageCall::PutMany(..)) | Self::Append(..)
        )
    }

    /// What it is taken to cost, apart from its rows and from work in proportion to its request.
    #[inline]
    pub(super) fn cost(&self) -> usize {
        match self {
            Self::Message(..) | Self::Get(..) | Self::Append(..) => STEP_COST,
            Self::CommitPosition(..)
            | Self::List(_)
            | Self::Read(..)
            | Self::Find(..)
            | Self::Stream(_, StreamCall::Emit { .. })
            | Self::Engine(EngineCall::IsClaimed(_)) => LOOK_COST,
            _ => ADMIN_COST,
        }
    }
}

impl Get<'_> {
    /// The engine's request for up to `count` messages, which does not wait.
    pub(super) fn up_to(&self, count: usize) -> Receive {
        let request = self.visibility.into_iter().fold(Receive::up_to(count), Receive::visibility);
        self.consumer.iter().fold(request, Receive::consumer)
    }

    pub(super) fn into_owned(self) -> Get<'static> {
        let Self { count, max_bytes, visibility, consumer, wait, detail } = self;
        let consumer = consumer.map(|name| name.into_owned().into());
        Get { count, max_bytes, visibility, consumer, wait, detail }
    }
}
