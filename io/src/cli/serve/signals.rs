//! A server's signals. One thread waits for them and does nothing that can hang, so SIGTERM is heeded
//! whatever the others are reading or writing.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use leaseq::QueueStore;
use leaseq_io::{Server, ServerOptions, ServerStopper};
use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::exit;

/// With SIGXFSZ caught, a limit on file size is an error like a full disk.
const CAUGHT: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGXFSZ];
/// A start that takes longer hangs on the path of its socket, and has served nobody.
const START_TIMEOUT: Duration = Duration::from_secs(2);
/// Time for the server to send its last replies, which may take 10 s, and then for a sync.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the last line of the log may take, since a log that nobody reads may be what hangs.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Until it has started a server, a request to stop ends the process at once. No client has been told
/// anything by then, and a directory whose open is cut short recovers as it does from a kill.
pub(super) struct SignalWatch(Arc<Mutex<Option<ServerStopper>>>);

impl SignalWatch {
    /// Catches the signals, even if the parent left them ignored or blocked. `on_hangup` must not block.
    pub(super) fn start(on_hangup: impl Fn() + Send + 'static) -> io::Result<Self> {
        let mut signals = Signals::new(CAUGHT.map(|signal| signal as i32))?;
        // After the handlers are in place, so that a signal that is pending reaches them.
        SigSet::from_iter(CAUGHT).thread_unblock()?;
        let server = Arc::new(Mutex::new(None));
        let watch = Self(server.clone());
        thread::Builder::new().name("leaseq-signals".into()).spawn(move || {
            for signal in signals.forever() {
                match signal {
                    SIGHUP => on_hangup(),
                    SIGXFSZ => {}
                    _ => stop(&server),
                }
            }
        })?;
        Ok(watch)
    }

    /// Starts the server that a request to stop shuts down. One that comes meanwhile waits for the
    /// lock, since clients may be served before `start` has returned.
    pub(super) fn start_server(
        self,
        options: &ServerOptions,
        store: Arc<dyn QueueStore>,
    ) -> leaseq::Result<Server> {
        let mut stopper = self.0.lock();
        options.start_over(store).inspect(|server| *stopper = Some(server.stopper()))
    }
}

/// The main thread ends the process once the engine is closed. This ends it if that takes too long.
fn stop(server: &Mutex<Option<ServerStopper>>) -> ! {
    match server.try_lock_for(START_TIMEOUT).as_deref() {
        Some(Some(server)) => {
            let stopper = server.clone();
            // On another thread, since a send to systemd's socket can block.
            let notified = thread::Builder::new().spawn(move || {
                super::systemd::stopping();
                stopper.stop();
            });
            notified.is_err().then(|| server.stop());
        }
        _ => exit(0),
    }
    thread::sleep(STOP_TIMEOUT);
    let log = || tracing::error!("the server did not stop in time; the next start recovers");
    if thread::Builder::new().spawn(log).is_ok() {
        thread::sleep(LAST_WORDS);
    }
    exit(1)
}
