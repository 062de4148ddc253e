//! What a store is in this process, and closing it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use leaseq::internal::{ALL_FEATURES, Mutex, PerProcess, Process};
use leaseq::{Engine, Error, ErrorKind, QueueFeatures, QueueStore, Result};

use crate::client::Client;
use crate::shared::Member;

/// An engine, a shared directory, a server or a database, behind one set of blocking calls.
///
/// It is a [`QueueStore`]. Its own methods are those that an engine has beyond that, and each behaves as the one of
/// its name on [`Engine`], [`Queue`](leaseq::Queue) or [`Stream`](leaseq::Stream). On a database they fail as
/// [`Unsupported`](ErrorKind::Unsupported). Clones share the store, and dropping the last closes it.
#[derive(Clone)]
pub struct AnyStore(Arc<Inner>);

type Open = Box<dyn Fn() -> Result<Place> + Send + Sync>;

struct Inner {
    /// Opens it again in a forked child.
    open: Open,
    here: PerProcess<Here>,
    features: QueueFeatures,
    is_closed: AtomicBool,
}

#[derive(Default)]
struct Here {
    place: OnceLock<Place>,
    /// Held to open `place`, and to close it.
    changing: Mutex<()>,
}

pub(crate) enum Place {
    Engine(Engine),
    Shared(Member),
    Server(Client),
    /// Emptied by a close.
    Other(Mutex<Option<Arc<dyn QueueStore>>>),
}

/// Where a call goes now.
pub(crate) enum Route<'a> {
    Engine(&'a Engine),
    Server(&'a Client),
    Other(Arc<dyn QueueStore>),
}

impl AnyStore {
    /// The engine, if this process runs it, for the calls that only an [`Engine`] has. Close the store and not this.
    #[inline]
    pub fn engine(&self) -> Option<&Engine> {
        match self.place().ok()?.route().ok()? {
            Route::Engine(engine) => Some(engine),
            _ => None,
        }
    }

    /// Closes it for all clones, as [`Engine::close`] does. The owner of a shared directory hands it on.
    pub fn close(&self) -> Result<()> {
        self.0.is_closed.store(true, SeqCst);
        let here = self.0.here.get_or_init(Here::default);
        let _changing = here.changing.lock();
        match here.place.get() {
            Some(Place::Engine(engine)) => return engine.close(),
            Some(Place::Shared(member)) => return member.close(),
            Some(Place::Server(client)) => client.close(),
            Some(Place::Other(store)) => drop(store.lock().take()),
            None => {}
        }
        Ok(())
    }

    /// Runs `open` now, and again in each forked child that makes a call.
    pub(crate) fn opened_by(
        open: impl Fn() -> Result<Place> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self::new(open()?, Box::new(open)))
    }

    /// One that a forked child cannot use.
    pub(crate) fn fixed(place: Place) -> Self {
        let process = Process::current();
        Self::new(place, Box::new(move || process.check("store").and(Err(closed()))))
    }

    fn new(place: Place, open: Open) -> Self {
        let features = match place.route() {
            Ok(Route::Other(store)) => store.features(),
            Ok(Route::Server(client)) => client.features(),
            _ => ALL_FEATURES,
        };
        let here = PerProcess::new();
        here.get_or_init(Here::default).place.get_or_init(|| place);
        Self(Arc::new(Inner { open, here, features, is_closed: AtomicBool::new(false) }))
    }

    pub(super) fn known_features(&self) -> QueueFeatures {
        self.0.features
    }

    /// As [`engine`](Self::engine), but the answer does not change with a takeover.
    pub(super) fn engine_from_the_start(&self) -> Option<&Engine> {
        let has_attached =
            matches!(self.place().ok()?, Place::Shared(it) if it.has_ever_attached());
        self.engine().filter(|_| !has_attached)
    }

    #[inline]
    pub(super) fn on_route<'a, T>(
        &'a self,
        call: impl FnOnce(Route<'a>) -> Result<T>,
    ) -> Result<T> {
        let place = self.place()?;
        call(place.route()?).map_err(|error| match place {
            Place::Shared(member) => member.explain(error),
            _ => error,
        })
    }

    /// A call that every store has.
    #[inline]
    pub(super) fn on_store<T>(&self, call: impl FnOnce(&dyn QueueStore) -> Result<T>) -> Result<T> {
        self.on_route(|route| match route {
            Route::Engine(engine) => call(engine),
            Route::Server(client) => call(client),
            Route::Other(store) => call(&*store),
        })
    }

    /// A call that only an engine and its clients have. `what` names it.
    #[inline]
    pub(super) fn on_either<T>(
        &self,
        what: &str,
        on_engine: impl FnOnce(&Engine) -> Result<T>,
        on_server: impl FnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        self.on_route(|route| match route {
            Route::Engine(engine) => on_engine(engine),
            Route::Server(client) => on_server(client),
            Route::Other(_) => {
                let text = format!("this store has no {what}; use a directory or a leaseq server");
                Err(Error::new(ErrorKind::Unsupported, text))
            }
        })
    }

    #[inline]
    fn place(&self) -> Result<&Place> {
        let here = self.0.here.get_or_init(Here::default);
        match here.place.get() {
            Some(place) if !self.0.is_closed.load(SeqCst) => Ok(place),
            _ => self.open_in_child(here),
        }
    }

    #[cold]
    fn open_in_child<'a>(&self, here: &'a Here) -> Result<&'a Place> {
        let check = || if self.0.is_closed.load(SeqCst) { Err(closed()) } else { Ok(()) };
        // Before the lock too: a close holds it while it waits for calls to end.
        check()?;
        let _changing = here.changing.lock();
        check()?;
        match here.place.get() {
            Some(place) => Ok(place),
            None => (self.0.open)().map(|place| here.place.get_or_init(|| place)),
        }
    }
}

impl Place {
    pub(crate) fn other(store: Arc<dyn QueueStore>) -> Self {
        Self::Other(Mutex::new(Some(store)))
    }

    #[inline]
    fn route(&self) -> Result<Route<'_>> {
        match self {
            Self::Engine(engine) => Ok(Route::Engine(engine)),
            Self::Shared(member) => Ok(member.route()),
            Self::Server(client) => Ok(Route::Server(client)),
            Self::Other(store) => store.lock().clone().map(Route::Other).ok_or_else(closed),
        }
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the store has been closed")
}

impl From<Engine> for AnyStore {
    fn from(engine: Engine) -> Self {
        Self::fixed(Place::Engine(engine))
    }
}

impl From<Client> for AnyStore {
    fn from(client: Client) -> Self {
        Self::fixed(Place::Server(client))
    }
}

impl fmt::Debug for AnyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyStore").field("is_closed", &self.0.is_closed).finish_non_exhaustive()
    }
}
