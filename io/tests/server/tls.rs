//! TLS on the wire and on HTTP.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;

use leaseq::{ErrorKind, Message, QueueStore, Receive};
use leaseq_io::{ClientOptions, Server, ServerOptions, ServerTls};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use crate::harness::{Client, Fixture, PATIENCE, any_port, eventually};

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        crate::certificates::write(dir.path());
        Self(dir)
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn tls(&self, name: &str) -> ServerTls {
        ServerTls::load(self.at(&format!("{name}.pem")), self.at(&format!("{name}.key"))).unwrap()
    }

    fn server(&self) -> ServerOptions {
        Server::options().tls(self.tls("server"))
    }

    fn client(&self) -> ClientOptions {
        leaseq_io::Client::options().tls_ca(self.at("ca.pem"))
    }

    fn stream(&self, addr: SocketAddr) -> StreamOwned<ClientConnection, TcpStream> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.at("ca.pem")).unwrap()).unwrap();
        #[allow(deprecated)]
        let config =
            ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let session =
            ClientConnection::new(Arc::new(config.with_no_client_auth()), addr.ip().into());
        let socket = TcpStream::connect(addr).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        StreamOwned::new(session.unwrap(), socket)
    }
}

#[test]
fn payloads_of_every_size_around_a_record_and_a_read_pass_both_ways() {
    let files = Files::new();
    let fixture = Fixture::fast(files.server().password("sesame"));
    let client = files.client().password("sesame").connect(fixture.server.addr().unwrap()).unwrap();
    let near = [4096, 16_384, 65_536].into_iter().flat_map(|edge| edge - 70..edge + 2);
    for bytes in near.chain([0, 8 << 20]) {
        let payload: Vec<_> = (0..bytes).map(|it: usize| (it % 251) as u8).collect();
        client.enqueue("jobs", Message::new(&payload)).unwrap();
        let lease = client.receive("jobs", Receive::up_to(1)).unwrap().remove(0);
        assert!(lease.payload()[..] == payload && client.ack("jobs", lease.receipt()).unwrap());
    }
}

#[test]
fn a_pipeline_that_came_with_the_handshake_and_a_blocked_get_are_served() {
    let files = Files::new();
    let fixture = Fixture::fast(files.server().password("sesame"));
    let mut client = Client::over(files.stream(fixture.server.addr().unwrap()));
    client.send(&format!(
        "AUTH sesame\n{}Q.PURGE jobs\nQ.GET jobs BLOCK FOREVER",
        "Q.PUT jobs a\n".repeat(9000)
    ));
    (0..9001).for_each(|_| assert!(!client.shown().starts_with('-')));
    assert_eq!(client.shown(), "9000");
    fixture.jobs.enqueue("late").unwrap();
    assert!(client.shown().contains("late"));
    assert_eq!((client.call("QUIT"), client.try_reply()), ("OK".into(), None));
}

#[test]
fn a_lease_whose_records_the_socket_has_not_taken_is_released() {
    let files = Files::new();
    let fixture = Fixture::fast(files.server());
    fixture.jobs.enqueue_batch(vec![vec![0_u8; 8 << 20]; 2]).unwrap();
    let mut client = Client::over(files.stream(fixture.server.addr().unwrap()));
    client.send("Q.GET jobs COUNT 2").stream.read_exact(&mut [0; 100]).unwrap();
    drop(client);
    eventually("both are ready", || fixture.jobs.stats().unwrap().ready == 2);
    assert_eq!(fixture.jobs.receive().unwrap().attempt(), 1);
}

#[test]
fn each_wrong_certificate_gets_an_error_that_names_the_fault() {
    let files = Files::new();
    let demanding = ServerTls::load_with_client_ca(
        files.at("server.pem"),
        files.at("server.key"),
        files.at("ca.pem"),
    )
    .unwrap();
    let showing = |name: &str| {
        files
            .client()
            .tls_identity(files.at(&format!("{name}.pem")), files.at(&format!("{name}.key")))
    };
    for (tls, client, text) in [
        (Some(demanding.clone()), showing("client"), ""),
        (Some(demanding.clone()), files.client(), "demands a client certificate"),
        (Some(demanding.clone()), showing("other"), "does not trust the authority"),
        (Some(demanding), showing("expired"), "finds our certificate expired"),
        (Some(files.tls("other")), files.client(), "not signed by a trusted authority"),
        (
            Some(files.tls("server")),
            leaseq_io::Client::options().tls(),
            "not signed by a trusted authority",
        ),
        (Some(files.tls("expired")), files.client(), "certificate expired"),
        (Some(files.tls("misnamed")), files.client(), "not valid for name"),
        (Some(files.tls("ca")), files.client(), "CA:FALSE"),
        (Some(files.tls("server")), leaseq_io::Client::options(), "speaks only TLS"),
        (None, files.client(), "does not speak TLS"),
    ] {
        let fixture = Fixture::fast(tls.into_iter().fold(Server::options(), ServerOptions::tls));
        match client.connect(fixture.server.addr().unwrap()) {
            Ok(_) => assert_eq!(text, ""),
            Err(it) => assert!(
                it.kind() == ErrorKind::Invalid
                    && !text.is_empty()
                    && it.to_string().contains(text),
                "{text}: {it}"
            ),
        }
    }
}

#[test]
fn a_wrong_file_is_named_and_one_from_any_editor_is_read() {
    let files = Files::new();
    for (cert, key, text) in [
        ("server.pem", "client.key", "does not belong to"),
        ("server.key", "server.key", "holds no certificate"),
        ("server.pem", "server.pem", "holds no private key"),
        ("missing.pem", "server.key", "cannot read the certificate file"),
    ] {
        let error = ServerTls::load(files.at(cert), files.at(key)).unwrap_err().to_string();
        assert!(error.contains(text) && error.contains(cert), "{error}");
    }
    let both = ["server.key", "server.pem"]
        .map(|it| std::fs::read_to_string(files.at(it)).unwrap())
        .concat();
    let saved = format!("\u{feff}{}", both.replace('\n', "\r\n"));
    for bytes in
        [saved.as_bytes().to_vec(), saved.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        std::fs::write(files.at("both"), bytes).unwrap();
        ServerTls::load(files.at("both"), files.at("both")).unwrap();
    }
}

#[test]
fn a_new_certificate_serves_new_connections_and_http_and_spares_the_open_ones() {
    let files = Files::new();
    let fixture = Fixture::fast(files.server().http(any_port()));
    let (addr, mut page) = (fixture.server.addr().unwrap(), String::new());
    let old = files.client().connect(addr).unwrap();
    let mut http = files.stream(fixture.server.http_addr().unwrap());
    http.write_all(b"GET /api/queues HTTP/1.0\r\n\r\n").unwrap();
    http.read_to_string(&mut page).unwrap();
    assert!(page.contains(r#""name":"jobs""#), "{page}");

    fixture.server.reloader().set_tls(files.tls("other")).unwrap();
    assert_eq!(old.queues().unwrap(), ["jobs"]);
    assert!(files.client().connect(addr).is_err());
    assert!(files.stream(fixture.server.http_addr().unwrap()).write_all(b"GET /").is_err());
    files.client().tls_ca(files.at("other-ca.pem")).connect(addr).unwrap();
}

#[test]
fn a_client_past_the_limit_is_told_so_and_a_silent_one_holds_up_no_shutdown() {
    let files = Files::new();
    let fixture = Fixture::fast(files.server().max_connections(1));
    let _silent = TcpStream::connect(fixture.server.addr().unwrap()).unwrap();
    let error = files.client().connect(fixture.server.addr().unwrap()).unwrap_err();
    assert!(error.is_retryable() && error.to_string().contains("limit of connections"), "{error}");
    fixture.server.shutdown().unwrap();
}

#[test]
fn a_client_that_says_it_has_closed_and_keeps_its_socket_is_leased_nothing() {
    let files = Files::new();
    let fixture = Fixture::fast(files.server());
    let connect = || Client::over(files.stream(fixture.server.addr().unwrap()));
    let (mut client, mut watcher) = (connect(), connect());
    client.send("Q.GET jobs BLOCK FOREVER");
    watcher.await_info("blocked_clients:1");
    client.stream.conn.send_close_notify();
    client.stream.flush().unwrap();
    assert_eq!((client.shown(), client.try_reply()), ("[]".into(), None));
}
