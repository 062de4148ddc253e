//! From a URL to the store that it names.

use std::path::Path;
use std::sync::Arc;

use leaseq::document::{FileStore, MemoryStore};
use leaseq::internal::{has_file_store, read_file_store};
use leaseq::{DocumentQueue, Durability, Engine, Error, ErrorKind, QueueStore, Result};

use crate::any::{AnyStore, Place};
use crate::client::{Client, ClientOptions};
use crate::shared::SharedEngine;
use crate::url::{Location, Login, StoreUrl};

impl StoreUrl {
    /// Opens the store, and blocks until it has answered. A directory, a file or a database's tables
    /// are created if need be. Dropping the last handle closes it.
    ///
    /// # Errors
    /// [`Unavailable`](ErrorKind::Unavailable) if a server cannot be reached, and
    /// [`Unsupported`](ErrorKind::Unsupported) if the scheme's Cargo feature is off.
    pub fn open(&self) -> Result<Arc<dyn QueueStore>> {
        self.open_with(ClientOptions::default())
    }

    /// As [`open`](Self::open), with the settings for a leaseq server. Other stores never see them.
    /// A user or a password in the URL wins over that of `client`.
    pub fn open_with(&self, client: ClientOptions) -> Result<Arc<dyn QueueStore>> {
        if let Some(client) = self.connect(client) {
            return Ok(Arc::new(client?));
        }
        Ok(match &self.location {
            Location::Directory { path, durability } => {
                Arc::new(Engine::options().durability(*durability).open(path)?)
            }
            Location::Memory => Arc::new(DocumentQueue::new(MemoryStore::new())),
            Location::File(path) => Arc::new(DocumentQueue::new(FileStore::open(path)?)),
            #[cfg(feature = "sqlite")]
            Location::Sqlite(path) => {
                Arc::new(DocumentQueue::new(crate::sqlite::SqliteStore::open(path)?))
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(url) => {
                Arc::new(DocumentQueue::new(crate::postgres::PostgresStore::connect(url)?))
            }
            #[cfg(feature = "mongodb")]
            Location::Mongodb(url) => {
                Arc::new(DocumentQueue::new(crate::mongodb::MongoStore::connect(url)?))
            }
            #[allow(unreachable_patterns, reason = "a build may have every driver")]
            without_driver => {
                let feature = match without_driver {
                    Location::Sqlite(_) => "sqlite",
                    Location::Postgres(_) => "postgres",
                    _ => "mongodb",
                };
                let text = format!(
                    "cannot open {self}: leaseq-io was built without its Cargo feature `{feature}`; \
                     build it with --features {feature}"
                );
                return Err(Error::new(ErrorKind::Unsupported, text));
            }
        })
    }

    /// As [`open_with`](Self::open_with), but a directory is [shared](crate::SharedEngine), and an engine's
    /// streams and transactions can be reached. A forked child opens the store anew at its first call.
    pub fn open_any(&self, client: ClientOptions) -> Result<AnyStore> {
        match &self.location {
            Location::Directory { path, durability } => {
                let options =
                    SharedEngine::options().engine(Engine::options().durability(*durability));
                options.open(path).map(AnyStore::from)
            }
            Location::Memory => self.open().map(Place::other).map(AnyStore::fixed),
            _ => {
                let url = self.clone();
                AnyStore::opened_by(move || match url.connect(client.clone()) {
                    Some(client) => client.map(Place::Server),
                    None => url.open().map(Place::other),
                })
            }
        }
    }

    /// `None` unless it names a leaseq server.
    fn connect(&self, client: ClientOptions) -> Option<Result<Client>> {
        let client = |login: &Option<Login>| match login.clone() {
            Some(Login { user, password }) => {
                user.into_iter().fold(client.password(password), ClientOptions::user)
            }
            None => client,
        };
        match &self.location {
            Location::Server { addr, login, has_tls: true } => {
                Some(client(login).tls().connect(addr))
            }
            Location::Server { addr, login, .. } => Some(client(login).connect(addr)),
            Location::Socket { path, login } => Some(client(login).connect_socket(path)),
            _ => None,
        }
    }

    /// For the `leaseq` binary: a file store or a SQLite database as it is now, whose changes stay in
    /// memory. `None` for any other store.
    #[doc(hidden)]
    pub fn snapshot(&self) -> Result<Option<Arc<dyn QueueStore>>> {
        Ok(match &self.location {
            Location::File(path) => Some(Arc::new(DocumentQueue::new(read_file_store(path)?))),
            #[cfg(feature = "sqlite")]
            Location::Sqlite(path) => {
                Some(Arc::new(DocumentQueue::new(crate::sqlite::UnchangedStore::new(path)?)))
            }
            _ => None,
        })
    }

    /// For the `leaseq` binary: the path and the durability of a `dir:` URL.
    #[doc(hidden)]
    pub fn directory(&self) -> Option<(&Path, Durability)> {
        let Location::Directory { path, durability } = &self.location else { return None };
        Some((path, *durability))
    }

    /// For the `leaseq` binary: whether an open would start a file store or a SQLite store in a
    /// directory or a database that exists.
    #[doc(hidden)]
    pub fn is_unstarted(&self) -> bool {
        match &self.location {
            Location::File(path) => !has_file_store(path),
            #[cfg(feature = "sqlite")]
            Location::Sqlite(path) => {
                crate::sqlite::UnchangedStore::new(path).is_ok_and(|store| store.lacks_tables())
            }
            _ => false,
        }
    }
}
