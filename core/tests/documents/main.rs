//! `DocumentQueue`, and the stores that need no database.

mod backlog;
mod caps;
mod damage;
mod failures;
mod file;
mod formats;
#[path = "../logged/mod.rs"]
mod logged;
mod races;
mod rig;
mod schedules;
#[path = "../second_format/mod.rs"]
mod second_format;
mod sharing;
mod slowness;
mod suites;
mod tenants;
mod waits;
