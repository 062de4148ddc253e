//! TLS for a connection, with the options and the defaults of libpq.

use std::fs;
use std::sync::Arc;

use leaseq::{Error, Result};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::bad_url;
use super::settings::{Settings, TlsFile};
use super::verifier::{Trust, Verifier, version_1};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

pub(super) struct Tls {
    mode: Mode,
    pub(super) connector: MakeRustlsConnect,
}

impl Tls {
    /// Reads the options and their files, and sets in `config` what the driver sees to. PostgreSQL has no
    /// TLS on a Unix socket, so without `has_tcp` no file is needed.
    pub(super) fn load(options: &Settings, config: &mut Config, has_tcp: bool) -> Result<Self> {
        let mode = mode(options)?;
        configure_driver(options, mode, config)?;
        let mode = if has_tcp { mode } else { Mode::Disable };
        let provider = crate::tls::pem::provider();
        let (trust, identity) = match mode {
            Mode::Disable => (None, None),
            _ => (trust(options, mode, &provider)?, identity(options, &provider)?),
        };
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { trust, checks_name: mode == Mode::VerifyFull, algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions(options)?)
            .map_err(bad_url)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut client = match identity {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        client.enable_sni = options.choice("sslsni", &[("0", false), ("1", true)])? != Some(false);
        // `sslnegotiation=direct` depends on it.
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { mode, connector: MakeRustlsConnect::new(client) })
    }

    /// How to connect over TCP, and how to try once more if the server or the handshake refuses that.
    pub(super) fn attempts(&self) -> (SslMode, Option<SslMode>) {
        match self.mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        }
    }

    pub(super) fn checks_name(&self) -> bool {
        self.mode == Mode::VerifyFull
    }
}

fn trusts_system(options: &Settings) -> bool {
    options.get("sslrootcert").is_some_and(|roots| roots == "system")
}

fn mode(options: &Settings) -> Result<Mode> {
    let is_required = options.get("requiressl").is_some_and(|value| value == "1");
    let given = options.choice("sslmode", &MODES)?.or(is_required.then_some(Mode::Require));
    match (given, trusts_system(options)) {
        (None, true) => Ok(Mode::VerifyFull),
        (Some(mode @ (Mode::Disable | Mode::VerifyFull)), true) => Ok(mode),
        // Anyone can get a public authority to sign for some name.
        (Some(_), true) => Err(bad_url(format!(
            "{}=system needs sslmode=verify-full",
            options.source("sslrootcert")
        ))),
        (given, false) => Ok(given.unwrap_or(Mode::Prefer)),
    }
}

fn configure_driver(options: &Settings, mode: Mode, config: &mut Config) -> Result<()> {
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    let binding = options.choice("channel_binding", &bindings)?;
    config.channel_binding(binding.unwrap_or(ChannelBinding::Prefer));
    if options.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true) {
        if (Mode::Allow..Mode::Require).contains(&mode) {
            let source = options.source("sslnegotiation");
            return Err(bad_url(format!(
                "{source}=direct needs sslmode=require, or a stronger one"
            )));
        }
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    Ok(())
}

fn versions(options: &Settings) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let least = options.choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
    let most = options.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
    let allowed =
        [(3, &TLS13), (2, &TLS12)].into_iter().filter(|it| (least..=most).contains(&it.0));
    let versions: Vec<_> = allowed.map(|it| it.1).collect();
    if versions.is_empty() {
        return Err(bad_url("the range of protocol versions has neither TLSv1.2 nor TLSv1.3"));
    }
    Ok(versions)
}

/// Whom to trust. If there is a root file, every mode checks the server against it.
fn trust(options: &Settings, mode: Mode, provider: &Arc<CryptoProvider>) -> Result<Option<Trust>> {
    let is_system = trusts_system(options);
    let roots = match options.file("sslrootcert", Some("root.crt")) {
        _ if is_system => rustls_native_certs::load_native_certs().certs,
        Some(file) => read_all(&file)?,
        None if mode < Mode::VerifyCa => return Ok(None),
        None => {
            return Err(bad_url(
                "checking the server's certificate needs sslrootcert, PGSSLROOTCERT or \
                 ~/.postgresql/root.crt, and there is no such file; sslrootcert=system trusts the \
                 system's authorities",
            ));
        }
    };
    Trust::new(roots, revocations(options)?, is_system, provider).map(Some)
}

fn revocations(options: &Settings) -> Result<Vec<CertificateRevocationListDer<'static>>> {
    let usual = options.get("sslcrldir").is_none().then_some("root.crl");
    let mut files = Vec::from_iter(options.file("sslcrl", usual));
    if let Some(TlsFile { path, source }) = options.file("sslcrldir", None) {
        let entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries =
            entries.map_err(|error| bad_url(format!("{source} cannot be read: {error}")))?;
        let paths = entries.iter().map(fs::DirEntry::path).filter(|path| path.is_file());
        files.extend(paths.map(|path| TlsFile { path, source: source.clone() }));
    }
    Ok(files.iter().map(read_all).collect::<Result<Vec<_>>>()?.concat())
}

/// The client's certificate and key, if it has any.
fn identity(options: &Settings, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    if options.choice("sslcertmode", &[("disable", false), ("allow", true)])? == Some(false) {
        return Ok(None);
    }
    let certificate = options.file("sslcert", Some("postgresql.crt"));
    let (certificate, key) = match (certificate, options.file("sslkey", Some("postgresql.key"))) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, _) if !options.is_in_url("sslkey") => return Ok(None),
        _ => {
            return Err(bad_url(
                "a client's certificate and its key go together, and one is missing; see sslcert and \
                 sslkey, their variables, and ~/.postgresql",
            ));
        }
    };
    let secret = PrivateKeyDer::from_pem_file(&key.path).map_err(unreadable(&key))?;
    let chain = read_all(&certificate)?;
    let identity = match chain.first().and_then(version_1) {
        // rustls cannot parse it, to see that it matches the key. The server will.
        Some(_) => {
            provider.key_provider.load_private_key(secret).map(|it| CertifiedKey::new(chain, it))
        }
        None => CertifiedKey::from_der(chain, secret, provider),
    };
    let unusable =
        |error| format!("{} and {} are unusable: {error}", certificate.source, key.source);
    identity.map(Some).map_err(|error| bad_url(unusable(error)))
}

fn read_all<T: PemObject>(file: &TlsFile) -> Result<Vec<T>> {
    T::pem_file_iter(&file.path).and_then(Iterator::collect).map_err(unreadable(file))
}

/// The parser's own words could quote a key.
fn unreadable(TlsFile { source, .. }: &TlsFile) -> impl Fn(pem::Error) -> Error {
    move |error| match error {
        pem::Error::Io(error) => bad_url(format!("{source} cannot be read: {error}")),
        _ => bad_url(format!("{source} is not in PEM form, or is encrypted")),
    }
}
