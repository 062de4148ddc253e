//! Who a client is, and what it may do. The wire and HTTP both ask here.
//!
//! 1. [`User::check`] is the only judge of a right. It is asked about a name, and never about a receipt or an id.
//! 2. It is asked before the name is looked up, so a refusal does not tell whether the name exists.
//! 3. No password is hashed on a thread that serves clients.

mod gate;
mod rights;
mod secret;
mod user;
mod users;
mod verifier;

pub(crate) use gate::{Gate, LoginFailure};
pub(crate) use rights::Need;
pub(crate) use user::User;
pub(crate) use users::DEFAULT_USER;
pub use users::Users;
