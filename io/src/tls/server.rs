//! A server's certificate.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use leaseq::Result;
use leaseq::internal::Mutex;
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use super::pem::{self, invalid};

/// A certificate and its key, for [`ServerOptions::tls`](crate::ServerOptions::tls). TLS 1.2 and 1.3 are spoken.
#[derive(Clone)]
pub struct ServerTls(Arc<ServerConfig>);

/// What a running server offers to each new connection.
#[derive(Clone)]
pub(crate) struct TlsSlot(Arc<Mutex<ServerTls>>);

impl ServerTls {
    /// Reads PEM files: the certificate, followed by its chain, and its key.
    ///
    /// # Errors
    /// [`Io`](leaseq::ErrorKind::Io) or [`Invalid`](leaseq::ErrorKind::Invalid), with the name of the file at fault.
    pub fn load(cert: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        Self::new(cert.as_ref(), key.as_ref(), WebPkiClientVerifier::no_client_auth())
    }

    /// As [`load`](Self::load), but each client must show a certificate that an authority of `client_ca` has signed.
    pub fn load_with_client_ca(
        cert: impl AsRef<Path>,
        key: impl AsRef<Path>,
        client_ca: impl AsRef<Path>,
    ) -> Result<Self> {
        let roots = pem::authorities(client_ca.as_ref())?.into();
        let clients = WebPkiClientVerifier::builder_with_provider(roots, pem::provider()).build();
        Self::new(cert.as_ref(), key.as_ref(), clients.map_err(invalid)?)
    }

    fn new(cert: &Path, key: &Path, clients: Arc<dyn ClientCertVerifier>) -> Result<Self> {
        let config = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(pem::identity(cert, key)?);
        Ok(Self(Arc::new(config)))
    }
}

impl TlsSlot {
    pub(crate) fn new(tls: ServerTls) -> Self {
        Self(Arc::new(Mutex::new(tls)))
    }

    pub(crate) fn get(&self) -> Arc<ServerConfig> {
        self.0.lock().0.clone()
    }

    pub(crate) fn set(&self, tls: ServerTls) {
        *self.0.lock() = tls;
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerTls").finish_non_exhaustive()
    }
}
