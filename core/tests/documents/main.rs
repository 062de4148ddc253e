//! `DocumentQueue`, and the stores that need no database.

mod suites;
