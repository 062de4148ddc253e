//! A failed handshake in plain words.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error};

/// What `error` says of the other side, if it is a failure of TLS.
pub(crate) fn explain(error: &io::Error) -> Option<String> {
    let error = error.get_ref()?.downcast_ref::<Error>()?;
    let text = match error {
        Error::InvalidMessage(_) => "it does not speak TLS",
        Error::NoCertificatesPresented => "it has shown no certificate",
        Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => "its certificate is not signed by a trusted authority; check the CA file",
        // rustls has no variant for this fault, which `openssl req -x509` makes by default.
        Error::InvalidCertificate(CertificateError::Other(other))
            if other.to_string().contains("CaUsedAsEndEntity") =>
        {
            "its certificate is marked as an authority's; make one with basicConstraints=CA:FALSE"
        }
        Error::InvalidCertificate(fault) => {
            return Some(format!("its certificate is refused: {fault}"));
        }
        Error::AlertReceived(Alert::CertificateRequired) => "it demands a client certificate",
        Error::AlertReceived(Alert::UnknownCA | Alert::DecryptError) => {
            "it does not trust the authority that signed our certificate"
        }
        Error::AlertReceived(Alert::CertificateExpired) => "it finds our certificate expired",
        Error::AlertReceived(
            Alert::BadCertificate | Alert::CertificateUnknown | Alert::UnsupportedCertificate,
        ) => "it refuses our certificate",
        other => return Some(format!("TLS has failed: {other}")),
    };
    Some(text.to_owned())
}
