//! Tests against a real PostgreSQL. `.ci/postgres` starts one, and runs them with `--ignored`.

mod inbox;

use postgres::{Client, NoTls};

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
}

impl Drop for Schema {
    fn drop(&mut self) {
        // A test that failed may hold locks.
        if !std::thread::panicking() {
            self.connect().batch_execute(&format!("DROP SCHEMA {} CASCADE", self.0)).unwrap();
        }
    }
}
