//! Tests against a real PostgreSQL. `.ci/postgres` starts one, and runs them with `--ignored`.

mod clutter;
mod connecting;
#[path = "../first_format/mod.rs"]
mod first_format;
mod inbox;
#[cfg(feature = "cli")]
mod libpq;
mod pooler;
#[path = "../../../core/tests/second_format/mod.rs"]
mod second_format;
mod store;
mod tls;
mod transaction;
mod waits;

use leaseq::{DocumentQueue, QueueSpec, QueueStore};
use leaseq_io::postgres::PostgresStore;
use parking_lot::Mutex;
use postgres::{Client, NoTls};

/// Held by each test that uses TLS, since some give the server another certificate.
static SERVER_CERTIFICATE: Mutex<()> = Mutex::new(());

/// A schema of one test's own, dropped with it.
struct Schema(String);

impl Schema {
    fn new() -> Self {
        let schema = Self(format!("leaseq_test_{:x}", fastrand::u64(..)));
        schema.connect().batch_execute(&format!("CREATE SCHEMA {}", schema.0)).unwrap();
        schema
    }

    fn url(&self) -> String {
        let server = std::env::var("LEASEQ_TEST_POSTGRES")
            .expect("LEASEQ_TEST_POSTGRES names no server; run .ci/postgres");
        format!("{server}&application_name={0}&options=-c%20search_path%3D{0}", self.0)
    }

    fn connect(&self) -> Client {
        Client::connect(&self.url(), NoTls).unwrap()
    }

    fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url()).unwrap()
    }

    /// With the queue `jobs`.
    fn queues(&self) -> DocumentQueue<PostgresStore> {
        let queues = DocumentQueue::new(self.store());
        queues.declare(QueueSpec::new("jobs")).unwrap();
        queues
    }

    fn count(&self, sql: &str) -> i64 {
        self.connect().query_one(sql, &[]).unwrap().get(0)
    }

    /// Adds one of the roles that `pg_hba.conf` names, with the usual password, unless it exists.
    fn add_role(&self, name: &str) {
        let config: postgres::Config = self.url().parse().unwrap();
        let password = str::from_utf8(config.get_password().unwrap()).unwrap();
        let password = if name == "certified" { "NULL".into() } else { format!("'{password}'") };
        let sql = format!(
            "DO $$ BEGIN CREATE ROLE {name} LOGIN SUPERUSER PASSWORD {password}; \
             EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$"
        );
        self.connect().batch_execute(&sql).unwrap();
    }

    /// Changes a setting of the whole server, or with `None` resets it, and waits for the reload.
    fn set_on_server(&self, name: &str, value: Option<&str>) {
        let mut client = self.connect();
        let change =
            value.map_or(format!("RESET {name}"), |value| format!("SET {name} = '{value}'"));
        client.batch_execute(&format!("ALTER SYSTEM {change}")).unwrap();
        client.batch_execute("SELECT pg_reload_conf()").unwrap();
        let altered = format!(
            "SELECT count(*) FROM pg_settings WHERE name = '{name}' AND sourcefile LIKE '%auto.conf' \
             AND setting = coalesce({}, setting)",
            value.map_or("NULL".into(), |value| format!("'{value}'"))
        );
        eventually("the server reloaded", || self.count(&altered) == i64::from(value.is_some()));
    }

    /// Waits until exactly `count` of the schema's other sessions meet a condition.
    fn wait_for_sessions(&self, count: i64, condition: &str) {
        let sql = format!(
            "SELECT count(*) FROM pg_stat_activity \
             WHERE application_name = '{}' AND pid <> pg_backend_pid() AND {condition}",
            self.0
        );
        eventually(&format!("{count} sessions had {condition}"), || self.count(&sql) == count);
    }
}

fn eventually(what: &str, has_happened: impl Fn() -> bool) {
    let is_reached = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        has_happened()
    });
    assert!(is_reached, "it never happened that {what}");
}

impl Drop for Schema {
    fn drop(&mut self) {
        // A test that failed may hold locks.
        if !std::thread::panicking() {
            self.connect().batch_execute(&format!("DROP SCHEMA {} CASCADE", self.0)).unwrap();
        }
    }
}
