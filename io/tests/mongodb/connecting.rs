//! URLs, credentials and TLS.

use std::net::TcpListener;

use leaseq::document::DocumentStore;
use leaseq::{Error, ErrorKind};
use leaseq_io::mongodb::MongoStore;

use crate::rig::{Rig, variable};

#[track_caller]
fn refusal(url: &str, kind: ErrorKind, saying: &str) -> Error {
    let error = MongoStore::connect(url).unwrap_err();
    let said = format!("{error:?}");
    assert!(error.kind() == kind && said.contains(saying) && !said.contains("hunter2"), "{said}");
    error
}

#[test]
fn a_bad_url_is_refused_without_a_piece_of_its_password() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    for (url, saying) in [
        (format!("mongodb://me:hunter2@{host}"), "name a database"),
        (format!("mongodb://me:x/hunter2@{host}/shop"), "%2F"),
        (format!("mongodb://me:x:hunter2@{host}/shop"), "user or password"),
        (format!("postgres://me:hunter2@{host}/shop"), "scheme"),
        (format!("mongodb://{host}/shop?hunter2=x"), "option number 1"),
        (format!("mongodb://{host}/shop?appName=x&hunter2=x&tls=true"), "option number 2"),
        (format!("mongodb://{host}/shop?appName=x&tls=hunter2"), "option number 2"),
        (format!("mongodb://me:hunter2@{host}/shop?wTimeoutMS=0"), "from 1 ms"),
        (format!("mongodb://me:hunter2@{host}/shop?tlsCAFile=/dev/null/ca"), "certificate"),
        (format!("mongodb://me:hunter2@{host}/shop?tlsCertificateKeyFile=/dev/null/key"), "files"),
    ] {
        refusal(&url, ErrorKind::Invalid, saying);
    }
}

#[test]
fn a_silent_server_is_unavailable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let url = format!("mongodb://me:hunter2@{host}/shop?serverSelectionTimeoutMS=100");
    let error = refusal(&url, ErrorKind::Unavailable, &host);
    assert!(error.is_retryable() && !error.is_outcome_unknown());
}

#[test]
#[ignore = "needs MongoDB"]
fn wrong_credentials_are_not_worth_a_retry() {
    let rig = Rig::new();
    refusal(&rig.url_as("leaseq:hunter2"), ErrorKind::Invalid, "check the user");
    let anonymous = rig.url_as("").replace('@', "").replace("&authSource=admin", "");
    refusal(&anonymous, ErrorKind::Invalid, "requires authentication");
    assert!(!format!("{:?}", rig.store()).contains('@'));
}

#[test]
#[ignore = "needs MongoDB"]
fn tls_trusts_only_the_named_authority() {
    let (rig, folder) = (Rig::new(), variable("_TLS"));
    let store = MongoStore::connect(&format!("{}&tls=true&tlsCAFile={folder}/ca.crt", rig.url));
    assert_eq!(store.unwrap().next_numbers(1).unwrap(), [1]);
    for authority in [format!("&tlsCAFile={folder}/stranger.crt"), String::new()] {
        let url = format!("{}&tls=true&serverSelectionTimeoutMS=2000{authority}", rig.url);
        refusal(&url, ErrorKind::Invalid, "invalid peer certificate");
    }
    // A member that does not answer may yet turn out to be trusted.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = rig.url.replace('@', &format!("@{},", silent.local_addr().unwrap()));
    let url = format!("{url}&tls=true&serverSelectionTimeoutMS=2000");
    refusal(&url, ErrorKind::Unavailable, "invalid peer certificate");
}
