//! Cycles through a server over TLS.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use leaseq::Durability;
use leaseq_io::{Server, ServerTls};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::cycle;
use super::wire::{self, Clients, Resp};
use crate::harness::Round;

pub(crate) fn cycles(round: Round<'_>) -> Result<f64> {
    let (identity, files) =
        (rcgen::generate_simple_self_signed(["localhost".into()])?, tempfile::tempdir()?);
    let (cert, key) = (files.path().join("cert"), files.path().join("key"));
    fs::write(&cert, identity.cert.pem())?;
    fs::write(&key, identity.signing_key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone())?;
    #[allow(deprecated, reason = "the server uses this provider")]
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = Arc::new(
        config
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth(),
    );

    let (engine, queue) = cycle::open(round.dir, Durability::Process)?;
    let options = Server::options().listen(([127, 0, 0, 1], 0).into());
    let server = options.tls(ServerTls::load(cert, key)?).start(&engine)?;
    let addr = server.addr().context("the server has no address")?;
    let connect = || {
        let session = ClientConnection::new(config.clone(), "localhost".try_into()?)?;
        Ok(Resp::over(StreamOwned::new(session, wire::connect(addr)?)))
    };
    let rate = Clients::PIPELINED.rate(round, connect, wire::one_cycle)?;
    cycle::expect_ready(&queue, 0).map(|()| rate)
}
