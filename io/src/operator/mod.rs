//! What the command line, the wire and the dashboard share of an operator's work. Not part of the public interface.

mod action;
mod filter;
pub mod json;
mod line;

pub use action::{Action, Weighed, in_pages};
pub use filter::{Filter, Listed};
pub use line::parse_line;
