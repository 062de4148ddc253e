//! One connection with no socket, no loop and no thread, for the fuzz target of the commands.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use leaseq::Engine;

use super::access::Gate;
use super::broker::{Broker, Caller, WaitingFor};
use super::options::ServerOptions;
use super::resp::Interpreter;
use crate::resp::{Encoder, RequestDecoder};

/// Takes requests as bytes, and gives the bytes that a server at its defaults would send.
pub struct Conversation {
    interpreter: Interpreter,
    caller: Caller<Encoder>,
    requests: RequestDecoder,
}

impl Conversation {
    /// A client that has just connected.
    pub fn new(engine: &Engine) -> Self {
        let options = ServerOptions::default().memory_timeout(Duration::ZERO);
        let limits = options.limits();
        let broker = Broker::new(engine.clone(), Gate::new(None), options.config());
        Self {
            interpreter: Interpreter::new(1, limits.max_connections, limits.max_request_bytes),
            caller: Caller::new(broker, None, Rc::default()),
            requests: RequestDecoder::new(0, 0),
        }
    }

    /// Serves `input`, and hands `take` the replies and pushes. A call that would wait in a `BLOCK`
    /// or for memory times out at once.
    pub async fn exchange(&mut self, input: &[u8], mut take: impl FnMut(&[u8])) {
        self.requests.feed(input);
        loop {
            let next = self.interpreter.serve(&mut self.requests, &mut self.caller).await;
            let sent = self.send(&mut take);
            if next == WaitingFor::Close {
                return;
            }
            poll_fn(|cx| self.poll_once(next, cx)).await;
            self.caller.deliver().await;
            if next == WaitingFor::Input && sent == 0 && self.caller.output().is_empty() {
                return;
            }
        }
    }

    fn poll_once(&mut self, next: WaitingFor, cx: &mut Context<'_>) -> Poll<()> {
        if matches!(next, WaitingFor::Input | WaitingFor::Engine) {
            _ = self.caller.poll_updates(cx);
        }
        _ = self.caller.poll_memory(true, cx);
        if self.caller.poll_blocked(cx).is_pending() {
            self.caller.give_up();
        }
        Poll::Ready(())
    }

    fn send(&mut self, take: &mut impl FnMut(&[u8])) -> usize {
        let unsent = self.caller.unsent_bytes();
        while let count @ 1.. = self.caller.output().len() {
            take(self.caller.output());
            self.caller.mark_sent(count);
        }
        unsent
    }
}

impl std::fmt::Debug for Conversation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conversation").finish_non_exhaustive()
    }
}
