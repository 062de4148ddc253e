//! Verify, inspect, salvage and backup.

mod damage;
mod live;
mod offline;
mod site;
