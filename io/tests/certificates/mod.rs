//! Certificates for tests of TLS.

use std::fs;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// Writes two authorities, `ca.pem` and `other-ca.pem`, and a `.pem` and a `.key` for each of the names below.
pub(crate) fn write(dir: &Path) {
    let save = |name: &str, pem: String, key: &KeyPair| {
        fs::write(dir.join(format!("{name}.pem")), pem).unwrap();
        fs::write(dir.join(format!("{name}.key")), key.serialize_pem()).unwrap();
    };
    let params = |name: &str, host: &str| {
        let mut params = CertificateParams::new([host.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let [ca, other] = ["ca", "other-ca"].map(|name| {
        let mut params = params(name, "127.0.0.1");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        save(name, issuer.pem(), issuer.key());
        issuer
    });
    for (name, issuer) in
        [("server", &ca), ("client", &ca), ("expired", &ca), ("misnamed", &ca), ("other", &other)]
    {
        let (mut params, key) = (
            params(name, if name == "misnamed" { "example.com" } else { "127.0.0.1" }),
            KeyPair::generate().unwrap(),
        );
        if name == "expired" {
            params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        }
        save(name, params.signed_by(&key, issuer).unwrap().pem(), &key);
    }
}
