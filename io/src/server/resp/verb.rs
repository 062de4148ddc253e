//! The commands: how each is written, and how it is decoded.

use super::args::{Args, Syntax};
use super::{admin, messages, schedules, settings, streams};
use crate::operator::Action;
use crate::server::broker::{
    Call, EngineCall, ListCall, Lookup, MessageCall, Outcome, QueueCall, StreamCall,
};

pub(super) struct Command {
    pub(super) syntax: Syntax,
    pub(super) verb: Verb,
}

#[derive(Clone, Copy)]
pub(super) enum Verb {
    /// A call of the broker.
    Call(Decoder),
    Multi,
    Exec,
    Discard,
    Claim,
    Quit,
    Connection(ConnectionVerb),
}

/// Reads a call's arguments. The first three kinds start after the name of the queue or stream.
#[derive(Clone, Copy)]
pub(super) enum Decoder {
    Message(for<'a> fn(&mut Args<'a>) -> Outcome<MessageCall<'a>>),
    Queue(fn(&mut Args<'_>) -> Outcome<QueueCall>),
    Stream(for<'a> fn(&mut Args<'a>) -> Outcome<StreamCall<'a>>),
    Engine(for<'a> fn(&mut Args<'a>) -> Outcome<EngineCall<'a>>),
    Other(for<'a> fn(&mut Args<'a>, Lookup<'_>) -> Outcome<Call<'a>>),
}

#[derive(Clone, Copy)]
pub(super) enum ConnectionVerb {
    Ping,
    Echo,
    Hello,
    Auth,
    Info,
    Select,
    Client,
    Command,
}

const fn command(name: &'static str, verb: Verb, usage: &'static str) -> Command {
    Command { syntax: Syntax(name, usage), verb }
}

const fn call(name: &'static str, decoder: Decoder, usage: &'static str) -> Command {
    command(name, Verb::Call(decoder), usage)
}

/// Searched in order, so the busiest come first.
#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = {
    use {ConnectionVerb as C, Decoder::*, Verb::{Claim, Connection, Discard, Exec, Multi, Quit}};
    use {EngineCall as E, MessageCall as M, QueueCall as Q, StreamCall as S};
    &[
        call("Q.PUT", Message(messages::put), "queue payload [PRIORITY p] [DELAY ms | AT ms] [TTL ms] \
            [TENANT name] [GROUP g] [DEDUPE key [REPLACE [MAXDELAY ms]]] [HEADER name value]... [BLOCK ms]"),
        call("Q.ACK", Message(messages::ack), "queue receipt..."),
        call("Q.GET", Other(messages::get),
            "queue [COUNT n] [MAXBYTES n] [VISIBILITY ms] [BLOCK ms] [CONSUMER name] [FULL]"),
        call("Q.PUTMANY", Message(messages::put_many),
            "queue [BLOCK ms] [MESSAGE payload [option of Q.PUT]...]..."),
        call("Q.NACK", Message(messages::nack), "queue receipt [[AFTER ms] [ERROR text] | DEAD reason]"),
        call("Q.EXTEND", Message(messages::extend), "queue receipt ms"),
        call("Q.RELEASE", Message(messages::release), "queue receipt [AFTER ms]"),
        call("Q.GETANY", Other(messages::get_any), "count queue... [WEIGHTS w...] [option of Q.GET]..."),
        call("Q.ACKEACH", Message(|args| args.batch(|args| args.token("a receipt")).map(M::AckEach)),
            "queue receipt..."),
        call("S.APPEND", Other(streams::append), "stream payload [DEDUPE key] [HEADER name value]... [FULL]"),
        call("S.APPENDMANY", Other(streams::append_many), "stream payload..."),
        call("S.APPENDEVENTS", Other(streams::append_events), "stream (EVENT payload [DEDUPE key] [HEADER name value]...)..."),
        call("S.EMIT", Stream(streams::emit), "stream payload [KEY k]"),
        call("S.COMMIT", Other(streams::commit), "stream name position"),
        command("I.CLAIM", Claim, "consumer source id"),
        command("MULTI", Multi, ""),
        command("EXEC", Exec, ""),
        command("DISCARD", Discard, ""),
        call("Q.DECLARE", Engine(settings::declare), "queue [ATTEMPTS n|UNLIMITED] [VISIBILITY ms] \
            [WINDOW ms] [TTL ms] [MAXMESSAGES n] [MAXBYTES n] [DISCARDEXPIRED] [DISCARDDEAD ms] \
            [DISCARDOLDEST] [MAXLEASED n] [TENANTLEASED n] [RATE n ms] [TENANTRATE n ms] [DEADTO queue] \
            [DESCRIPTION text] [OWNER text]"),
        call("Q.ALTER", Queue(settings::alter), "queue [setting of Q.DECLARE | UNSET name]..."),
        call("Q.SETTINGS", Queue(|_| Ok(Q::Settings)), "queue"),
        call("Q.STATS", Queue(|_| Ok(Q::Stats)), "queue"),
        call("Q.PEEK", Other(admin::peek), "queue [COUNT n] [AFTER id]"),
        call("Q.DEAD", Other(admin::dead_letters), "queue [COUNT n] [AFTER id]"),
        call("Q.FIND", Other(admin::find), "queue id"),
        call("Q.CANCEL", Queue(|args| admin::each(Action::Cancel, args)), "queue id..."),
        call("Q.REDRIVE", Queue(admin::redrive), "queue id...|ALL"),
        call("Q.DISCARD", Queue(|args| admin::each(Action::Discard, args)), "queue id..."),
        call("Q.MOVE", Other(admin::move_to), "queue target id..."),
        call("Q.EDIT", Queue(admin::edit), "queue id payload"),
        call("Q.PURGE", Queue(|_| Ok(Q::Purge)), "queue"),
        call("Q.PAUSE", Queue(|_| Ok(Q::Pause)), "queue"),
        call("Q.RESUME", Queue(|_| Ok(Q::Resume)), "queue"),
        call("Q.LIST", Other(|_, _| Ok(Call::List(ListCall::Queues))), ""),
        call("Q.DROP", Queue(|_| Ok(Q::Drop)), "queue"),
        call("Q.SCHEDULE", Engine(schedules::schedule), "name queue payload CRON text|EVERY ms \
            [ZONE name] [MISSED SKIP|ONE|ALL] [option of Q.PUT]..."),
        call("Q.UNSCHEDULE", Engine(|args| args.text("a schedule name").map(E::Unschedule)), "name"),
        call("Q.SCHEDULES", Other(|_, _| Ok(Call::List(ListCall::Schedules))), ""),
        call("S.DECLARE", Engine(streams::declare), "stream [MAXBYTES n] [MAXAGE ms] [WINDOW ms]"),
        call("S.READ", Other(streams::read), "stream after|OLDEST|TIP [COUNT n] [BLOCK ms] [FULL]"),
        call("S.FOLLOW", Other(streams::follow),
            "stream after|OLDEST|TIP [CAPACITY n] [NAME name] [FULL]"),
        call("S.UNFOLLOW", Other(|_, _| Ok(Call::Unfollow)), ""),
        call("S.SEEK", Stream(streams::seek), "stream ms"),
        call("S.TIP", Stream(|_| Ok(S::Tip)), "stream"),
        call("S.POSITION", Stream(|args| streams::follower(args).map(S::Position)), "stream name"),
        call("S.FORGET", Stream(|args| streams::follower(args).map(S::Forget)), "stream name"),
        call("S.SETTINGS", Stream(|_| Ok(S::Settings)), "stream"),
        call("S.STATS", Stream(|_| Ok(S::Stats)), "stream"),
        call("S.LIST", Other(|_, _| Ok(Call::List(ListCall::Streams))), ""),
        call("S.DROP", Stream(|_| Ok(S::Drop)), "stream"),
        call("I.CLAIMED", Engine(|args| admin::claim(args).map(E::IsClaimed)), "consumer source id"),
        call("I.PRUNE", Engine(|args| args.millis("an age").map(E::PruneClaims)), "ms"),
        call("SAVE", Engine(|_| Ok(E::Sync)), ""),
        call("BACKUP", Other(admin::backup), "START | NEXT | STOP"),
        command("PING", Connection(C::Ping), "[text]"),
        command("ECHO", Connection(C::Echo), "text"),
        command("HELLO", Connection(C::Hello), "[2|3 [AUTH user password] [SETNAME name]]"),
        command("AUTH", Connection(C::Auth), "[user] password"),
        command("INFO", Connection(C::Info), "[section]..."),
        command("SELECT", Connection(C::Select), "0"),
        command("CLIENT", Connection(C::Client), "SETNAME name | GETNAME | SETINFO name value | ID"),
        command("COMMAND", Connection(C::Command), "[COUNT | LIST | INFO [name]... | DOCS [name]...]"),
        command("QUIT", Quit, ""),
    ]
};

/// The calls that may follow `MULTI`. Any other is refused before its arguments are read.
pub(super) const TRANSACTION_CALLS: [&str; 7] =
    ["Q.PUT", "Q.ACK", "Q.PUTMANY", "S.APPEND", "S.APPENDMANY", "S.APPENDEVENTS", "S.COMMIT"];

impl Command {
    #[inline]
    pub(super) fn named(name: &[u8]) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| command.is_named(name))
    }

    pub(super) fn name(&self) -> &'static str {
        self.syntax.0
    }

    #[inline]
    pub(super) fn is_named(&self, name: &[u8]) -> bool {
        self.name().as_bytes().eq_ignore_ascii_case(name)
    }

    /// Whether a client may send it before it has authenticated.
    pub(super) fn is_greeting(&self) -> bool {
        use ConnectionVerb::{Auth, Hello};
        matches!(self.verb, Verb::Connection(Hello | Auth) | Verb::Quit)
    }
}

impl Decoder {
    /// Looks up the queue or stream before it reads on, so an unknown name is the first error.
    #[inline]
    pub(super) fn decode<'a>(self, args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
        let call = match self {
            Self::Message(rest) => Call::Message(args.queue(lookup)?, rest(args)?),
            Self::Queue(rest) => Call::Queue(args.queue(lookup)?, rest(args)?),
            Self::Stream(rest) => Call::Stream(args.stream(lookup)?, rest(args)?),
            Self::Engine(all) => Call::Engine(all(args)?),
            Self::Other(all) => all(args, lookup)?,
        };
        args.end().map(|()| call)
    }
}
