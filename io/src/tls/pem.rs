//! Reading PEM files.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use leaseq::{Error, ErrorKind, Result};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::text_file;

pub(crate) fn provider() -> Arc<CryptoProvider> {
    // A program that wants post-quantum key exchange, which ring lacks, installs its own provider.
    #[allow(deprecated)]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    CryptoProvider::get_default().cloned().unwrap_or_else(ring)
}

pub(super) fn invalid(text: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, text.to_string())
}

/// A certificate with its chain, and the key that belongs to it.
pub(super) fn identity(cert: &Path, key: &Path) -> Result<Arc<SingleCertAndKey>> {
    let chain = certificates("the certificate file", cert)?;
    let private =
        PrivateKeyDer::from_pem_slice(&text_file::read("the key file", key)?).map_err(|_| {
            invalid(format_args!(
                "the key file {key:?} holds no private key in PEM, or an encrypted one"
            ))
        })?;
    match CertifiedKey::from_der(chain, private, &provider()) {
        Ok(identity) => Ok(Arc::new(identity.into())),
        Err(rustls::Error::InconsistentKeys(_)) => Err(invalid(format_args!(
            "the key {key:?} does not belong to the first certificate of {cert:?}"
        ))),
        Err(error) => {
            Err(invalid(format_args!("cannot use {cert:?} with the key {key:?}: {error}")))
        }
    }
}

pub(super) fn authorities(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates("the CA file", path)? {
        roots
            .add(certificate)
            .map_err(|error| invalid(format_args!("the CA file {path:?}: {error}")))?;
    }
    Ok(roots)
}

fn certificates(what: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = text_file::read(what, path)?;
    match CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => {
            Err(invalid(format_args!("{what} {path:?} holds no certificate in PEM")))
        }
        Ok(all) => Ok(all),
        Err(_) => Err(invalid(format_args!(
            "{what} {path:?} has a certificate that is cut short or garbled"
        ))),
    }
}
