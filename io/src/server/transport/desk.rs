//! How another thread asks the loop about what only the loop may touch.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use tokio::sync::{mpsc, oneshot};

use super::reactor::Reactor;
use crate::server::broker::Broker;

/// How many may wait for a loop that does not answer.
const QUESTIONS: usize = 256;

type Question = Box<dyn FnOnce(&Broker) + Send>;

#[derive(Clone)]
pub(crate) struct Desk(mpsc::Sender<Question>);

/// The loop's end of a [`Desk`].
pub(crate) struct Questions(mpsc::Receiver<Question>);

impl Desk {
    pub(crate) fn new() -> (Self, Questions) {
        let (sender, receiver) = mpsc::channel(QUESTIONS);
        (Self(sender), Questions(receiver))
    }

    /// Runs `question` on the loop, so it must be quick. `None` once the server is stopping.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Broker) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.0.send(Box::new(move |broker| _ = answer.send(question(broker)))).await.ok()?;
        answered.await.ok()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.0.is_closed()
    }
}

impl Questions {
    /// Answers one in each round of the loop.
    pub(crate) fn spawn(mut self, reactor: &Rc<Reactor>, broker: Rc<Broker>) {
        reactor.add_task().start(|task| {
            poll_fn(move |cx| match self.0.poll_recv(cx) {
                _ if task.is_stopping() => Poll::Ready(()),
                Poll::Ready(Some(question)) => {
                    question(&broker);
                    cx.waker().wake_by_ref();
                    Poll::Pending
                }
                other => other.map(drop),
            })
        });
    }
}
