//! A database of one test's own, and the driver for looking behind the store.

use std::sync::LazyLock;

use leaseq::document::{Document, Stamp};
use leaseq_io::mongodb::MongoStore;
use mongodb::bson::{Document as Fields, doc};
use mongodb::options::{ClientOptions, ServerAddress};
use mongodb::{Client, Collection, Database};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub(crate) fn wait<T>(work: impl IntoFuture<Output = mongodb::error::Result<T>>) -> T {
    RUNTIME.block_on(async { work.await }).unwrap()
}

pub(crate) fn variable(suffix: &str) -> String {
    let name = format!("LEASEQ_TEST_MONGODB{suffix}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set; run .ci/mongodb"))
}

pub(crate) fn client(url: &str, adjust: impl FnOnce(&mut ClientOptions)) -> Client {
    let mut options = wait(ClientOptions::parse(url));
    adjust(&mut options);
    wait(async { Client::with_options(options) })
}

/// A document whose head and body are its key.
pub(crate) fn document(key: &str, order: &str) -> Document {
    let stamp = Stamp { version: 1, order: Some(order.into()), timer: None };
    Document { key: key.into(), stamp, head: key.to_owned().into(), body: key.to_owned().into() }
}

pub(crate) struct Rig {
    pub(crate) url: String,
    pub(crate) database: Database,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let (name, server) = (format!("test_{:x}", fastrand::u64(..)), variable(""));
        let (front, options) = server.split_once('?').unwrap();
        let url = format!("{}/{name}?{options}", front.rsplit_once('/').unwrap().0);
        Self { database: client(&url, |_| ()).database(&name), url }
    }

    pub(crate) fn store(&self) -> MongoStore {
        MongoStore::connect(&self.url).unwrap()
    }

    /// The URL with another `USER:PASSWORD`.
    pub(crate) fn url_as(&self, login: &str) -> String {
        format!("mongodb://{login}@{}", self.url.split_once('@').unwrap().1)
    }

    pub(crate) fn collection(&self, name: &str) -> Collection<Fields> {
        self.database.collection(name)
    }

    pub(crate) fn collections(&self) -> Vec<String> {
        let mut names = wait(self.database.list_collection_names());
        names.sort();
        names
    }

    pub(crate) fn admin(&self, command: Fields) -> Fields {
        wait(self.database.client().database("admin").run_command(command))
    }

    /// `HOST:PORT`.
    pub(crate) fn primary(&self) -> String {
        // After a failover, this is what is tried again until the driver has found the new one.
        self.collections();
        self.admin(doc! { "hello": 1 }).get_str("me").unwrap().into()
    }

    /// The `admin` database of each.
    pub(crate) fn secondaries(&self) -> Vec<Database> {
        let (primary, hello) = (self.primary(), self.admin(doc! { "hello": 1 }));
        let hosts = hello.get_array("hosts").unwrap().iter().map(|host| host.as_str().unwrap());
        let connect = |host| {
            let alone = |options: &mut ClientOptions| {
                options.hosts = vec![ServerAddress::parse(host).unwrap()];
                options.direct_connection = Some(true);
            };
            client(&self.url, alone).database("admin")
        };
        hosts.filter(|&host| host != primary).map(connect).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // A test that failed may have left the servers stalled.
        if !std::thread::panicking() {
            wait(self.database.drop());
        }
    }
}
