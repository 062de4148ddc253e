//! The RESP commands: decode a request, call the [`broker`](super::broker), encode the reply.
//!
//! Framing is [`crate::resp`]'s job, and what a call means is the broker's. This folder owns the verbs,
//! their syntax, the shapes of replies, and what only RESP has: `HELLO` and its like, and `MULTI`.
//!
//! 1. Every request gets exactly one reply, and a command starts its reply only once nothing can fail.
//! 2. A client that has not authenticated gets no further than `HELLO`, `AUTH` and `QUIT`.
//! 3. A request that is refused inside `MULTI` makes its `EXEC` fail.

mod admin;
mod args;
mod greeting;
mod interpreter;
mod messages;
mod overflow;
mod put_batch;
mod refusal;
mod replies;
mod rows;
mod schedules;
mod settings;
mod streams;
mod verb;

pub(super) use interpreter::Interpreter;
