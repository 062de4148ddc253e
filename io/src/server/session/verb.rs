//! The commands, and how each is written.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Put,
    PutMany,
    Get,
    Ack,
    Nack,
    Release,
    Extend,
    Append,
    AppendMany,
    Claim,
    Multi,
    Exec,
    Discard,
    Quit,
    Backup,
    Admin(AdminVerb),
    Stream(StreamVerb),
    Inbox(InboxVerb),
    Connection(ConnectionVerb),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AdminVerb {
    Declare,
    Settings,
    Stats,
    Peek,
    Dead,
    Redrive,
    Discard,
    Purge,
    Pause,
    Resume,
    List,
    Drop,
    Save,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StreamVerb {
    Declare,
    Settings,
    Stats,
    List,
    Drop,
    Tip,
    Read,
    Emit,
    Follow,
    Unfollow,
    Commit,
    Position,
    Forget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum InboxVerb {
    Claimed,
    Prune,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

pub(super) struct Command {
    pub(super) name: &'static str,
    pub(super) verb: Verb,
    pub(super) usage: &'static str,
}

const fn command(name: &'static str, verb: Verb, usage: &'static str) -> Command {
    Command { name, verb, usage }
}

/// Searched in order, so the busiest come first.
#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = {
    use {AdminVerb as A, ConnectionVerb as C, StreamVerb as S, Verb::*};
    &[
        command("Q.PUT", Put, "queue payload [PRIORITY p] [DELAY ms] [TTL ms] [GROUP g] [DEDUPE key] \
            [HEADER name value]... [BLOCK ms]"),
        command("Q.ACK", Ack, "queue receipt..."),
        command("Q.GET", Get, "queue [COUNT n] [VISIBILITY ms] [BLOCK ms] [CONSUMER name] [FULL]"),
        command("Q.PUTMANY", PutMany, "queue [BLOCK ms] [MESSAGE payload [option of Q.PUT]...]..."),
        command("Q.NACK", Nack, "queue receipt [AFTER ms | DEAD reason]"),
        command("Q.EXTEND", Extend, "queue receipt ms"),
        command("Q.RELEASE", Release, "queue receipt"),
        command("S.APPEND", Append, "stream payload [FULL]"),
        command("S.APPENDMANY", AppendMany, "stream payload..."),
        command("S.EMIT", Stream(S::Emit), "stream payload [KEY k]"),
        command("S.COMMIT", Stream(S::Commit), "stream name position"),
        command("I.CLAIM", Claim, "consumer source id"),
        command("MULTI", Multi, ""),
        command("EXEC", Exec, ""),
        command("DISCARD", Discard, ""),
        command("Q.DECLARE", Admin(A::Declare), "queue [ATTEMPTS n|UNLIMITED] [VISIBILITY ms] \
            [WINDOW ms] [TTL ms] [MAXMESSAGES n] [MAXBYTES n] [DISCARDEXPIRED] [DISCARDDEAD ms] \
            [DISCARDOLDEST] [DESCRIPTION text] [OWNER text]"),
        command("Q.SETTINGS", Admin(A::Settings), "queue"),
        command("Q.STATS", Admin(A::Stats), "queue"),
        command("Q.PEEK", Admin(A::Peek), "queue [COUNT n] [AFTER id]"),
        command("Q.DEAD", Admin(A::Dead), "queue [COUNT n] [AFTER id]"),
        command("Q.REDRIVE", Admin(A::Redrive), "queue id|ALL"),
        command("Q.DISCARD", Admin(A::Discard), "queue id"),
        command("Q.PURGE", Admin(A::Purge), "queue"),
        command("Q.PAUSE", Admin(A::Pause), "queue"),
        command("Q.RESUME", Admin(A::Resume), "queue"),
        command("Q.LIST", Admin(A::List), ""),
        command("Q.DROP", Admin(A::Drop), "queue"),
        command("S.DECLARE", Stream(S::Declare), "stream [MAXBYTES n] [MAXAGE ms]"),
        command("S.READ", Stream(S::Read), "stream after [COUNT n] [FULL]"),
        command("S.FOLLOW", Stream(S::Follow), "stream after|TIP [CAPACITY n] [NAME name] [FULL]"),
        command("S.UNFOLLOW", Stream(S::Unfollow), ""),
        command("S.TIP", Stream(S::Tip), "stream"),
        command("S.POSITION", Stream(S::Position), "stream name"),
        command("S.FORGET", Stream(S::Forget), "stream name"),
        command("S.SETTINGS", Stream(S::Settings), "stream"),
        command("S.STATS", Stream(S::Stats), "stream"),
        command("S.LIST", Stream(S::List), ""),
        command("S.DROP", Stream(S::Drop), "stream"),
        command("I.CLAIMED", Inbox(InboxVerb::Claimed), "consumer source id"),
        command("I.PRUNE", Inbox(InboxVerb::Prune), "ms"),
        command("SAVE", Admin(A::Save), ""),
        command("BACKUP", Backup, "START | NEXT | STOP"),
        command("PING", Connection(C::Ping), "[text]"),
        command("ECHO", Connection(C::Echo), "text"),
        command("HELLO", Connection(C::Hello), "[2|3 [AUTH default password] [SETNAME name]]"),
        command("AUTH", Connection(C::Auth), "[default] password"),
        command("INFO", Connection(C::Info), "[section]..."),
        command("SELECT", Connection(C::Select), "0"),
        command("CLIENT", Connection(C::Client), "SETNAME name | GETNAME | SETINFO name value | ID"),
        command("COMMAND", Connection(C::Command), "[COUNT | LIST | INFO [name]... | DOCS [name]...]"),
        command("QUIT", Quit, ""),
    ]
};

impl Command {
    #[inline]
    pub(super) fn named(name: &[u8]) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| command.is_named(name))
    }

    #[inline]
    pub(super) fn is_named(&self, name: &[u8]) -> bool {
        self.name.as_bytes().eq_ignore_ascii_case(name)
    }

    pub(super) fn syntax(&self) -> String {
        format!("{} {}", self.name, self.usage).trim_end().to_owned()
    }
}

impl Verb {
    /// Whether a client may send it before it has authenticated.
    pub(super) fn is_greeting(self) -> bool {
        matches!(self, Self::Connection(ConnectionVerb::Hello | ConnectionVerb::Auth) | Self::Quit)
    }

    /// Whether the connection's earlier changes must be durable first, for it to see them.
    pub(super) fn must_see_changes(self, has_unseen_puts: bool) -> bool {
        match self {
            Self::Get | Self::Stream(StreamVerb::Emit | StreamVerb::Commit) => has_unseen_puts,
            Self::Backup | Self::Admin(_) | Self::Stream(_) => true,
            _ => false,
        }
    }
}
