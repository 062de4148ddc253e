//! The thread that checks passwords against their slow hashes, one at a time.
//!
//! However many strangers guess, they take one core and one hash's memory. A password that has been given before never
//! waits behind them: see [`User::is_known_password`].

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use leaseq::internal::Mutex;
use tokio::sync::oneshot;

use super::user::User;

/// A check that has waited this long is given up, so that no queue of them can hold up a shutdown.
const PATIENCE: Duration = Duration::from_secs(4);

struct Check {
    user: Arc<User>,
    password: Vec<u8>,
    asked_at: Instant,
    answer: oneshot::Sender<bool>,
}

/// The first check starts the thread, which ends with this. A connection has one check at most in its queue.
#[derive(Default)]
pub(super) struct Verifier(Mutex<Option<Sender<Check>>>);

impl Verifier {
    /// `None` if the password was not checked in time.
    pub(super) async fn verify(&self, user: Arc<User>, password: &[u8]) -> Option<bool> {
        let (answer, answered) = oneshot::channel();
        self.send(Check { user, password: password.to_vec(), asked_at: Instant::now(), answer })?;
        answered.await.ok()
    }

    fn send(&self, check: Check) -> Option<()> {
        let mut checks = self.0.lock();
        if checks.is_none() {
            let (sender, receiver) = mpsc::channel();
            let run = || receiver.into_iter().for_each(Check::run);
            thread::Builder::new().name("leaseq-logins".into()).spawn(run).ok()?;
            *checks = Some(sender);
        }
        checks.as_ref()?.send(check).ok()
    }
}

impl Check {
    fn run(self) {
        // A fleet that connects at once needs one hash, and not one for each connection.
        if self.user.is_known_password(&self.password) {
            _ = self.answer.send(true);
        } else if !self.answer.is_closed() && self.asked_at.elapsed() < PATIENCE {
            _ = self.answer.send(self.user.verify(&self.password));
        }
    }
}
