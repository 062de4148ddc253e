//! Certificates and keys for the server and the client, and what their failures mean.

mod client;
mod fault;
pub(crate) mod pem;
mod server;

pub(crate) use client::ClientTls;
pub(crate) use fault::explain;
pub use server::ServerTls;
pub(crate) use server::TlsSlot;
