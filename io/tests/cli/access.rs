//! `serve` with users and TLS: reloads, the trail, systemd, and clients that have given up.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use leaseq_io::resp::Encoder;
use rustix::process::Signal;

use crate::rig::{Rig, Running, eventually};

#[test]
fn sighup_reloads_users_and_certificates_and_keeps_the_old_after_a_mistake() {
    let mut rig = Rig::new();
    crate::certificates::write(&rig.path(""));
    rig.write("secret", "sesame\n");
    let entry = |rig: &Rig, words: &str| {
        rig.feed(&format!("passwd {words}"), b"sesame\n").text().to_owned()
    };
    rig.write("users", entry(&rig, "ann admin:j*"));
    rig.serve("--users users --tls-cert server.pem --tls-key server.key");
    let ann = "--user ann --password-file secret --tls-ca";
    rig.run(&format!("declare jobs {ann} ca.pem")).text();
    rig.run(&format!("declare mail {ann} ca.pem")).fails(1, r#"user "ann" has no right on "mail""#);
    rig.run("stats --tls-ca ca.pem --password-file secret").fails(1, "password is wrong");
    rig.run("stats").fails(1, "speaks only TLS");

    let reload = |rig: &mut Rig, logged| {
        let server = rig.server.as_mut().unwrap();
        server.signal(Signal::HUP);
        server.await_log(logged);
    };
    rig.write("users", "ann");
    fs::copy(rig.path("other.pem"), rig.path("server.pem")).unwrap();
    reload(&mut rig, "cannot reload the certificate");
    rig.run(&format!("purge jobs {ann} ca.pem")).text();
    rig.server
        .as_mut()
        .unwrap()
        .await_log(r#"changed user="ann" action="purge" name="jobs" detail="0 messages""#);

    rig.write("users", entry(&rig, "ann read:*"));
    fs::copy(rig.path("other.key"), rig.path("server.key")).unwrap();
    reload(&mut rig, "reloaded the certificate");
    rig.run(&format!("purge jobs {ann} other-ca.pem")).fails(1, "no admin right");
}

#[test]
fn an_exposed_address_needs_tls_or_plaintext() {
    let rig = Rig::new();
    rig.write("secret", "sesame");
    rig.run("serve --listen 0.0.0.0:0 --password-file secret").fails(2, "--plaintext");
    rig.run("serve --http 0.0.0.0:0 --plaintext").fails(2, "needs a password");
    rig.run("serve --tls-cert secret").fails(2, "go together");
    rig.feed("passwd ann write:*", b"sesame").fails(2, "must be produce");
}

#[test]
fn systemd_hears_of_the_start_a_reload_and_the_stop() {
    let rig = Rig::new();
    let systemd = UnixDatagram::bind(rig.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut command = rig.command("serve --listen 127.0.0.1:0");
    command.env("NOTIFY_SOCKET", rig.path("notify"));
    let server = Running::start(command);
    let expect = |start: &str| {
        let mut text = [0; 128];
        systemd.recv(&mut text).unwrap();
        assert!(text.starts_with(start.as_bytes()), "{}", text.escape_ascii());
    };
    expect("READY=1");
    server.signal(Signal::HUP);
    expect("RELOADING=1\nMONOTONIC_USEC=");
    expect("READY=1");
    assert_eq!(server.stop(Signal::TERM), Some(0));
    expect("STOPPING=1");
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_is_stored_for_a_client_that_gave_up_during_a_stall() {
    let rig = Rig::serving("");
    rig.run("declare jobs").text();
    rig.run("stream declare log").text();
    rig.run("put jobs first").text();
    let receipt = rig.column("get jobs", "receipt").remove(0);
    let server = rig.server.as_ref().unwrap();
    let mut client = TcpStream::connect(rig.place.rsplit(' ').next().unwrap()).unwrap();
    client.write_all(b"*1\r\n$4\r\nPING\r\n").unwrap();
    client.read_exact(&mut [0; b"+PONG\r\n".len()]).unwrap();
    server.signal(Signal::STOP);
    let threads = format!("/proc/{}/task", server.child.id());
    let is_stopped = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("stat")).unwrap().contains(") T ")
    };
    eventually("it has stopped", || fs::read_dir(&threads).unwrap().flatten().all(is_stopped));
    let script = format!(
        "Q.PUT jobs a;Q.PUT jobs a;Q.PUTMANY jobs MESSAGE a;S.APPEND log a;MULTI;Q.PUT jobs a;EXEC;Q.ACK jobs {receipt}"
    );
    let mut requests = Encoder::new();
    script.split(';').for_each(|line| _ = requests.request(&line.split(' ').collect::<Vec<_>>()));
    client.write_all(requests.as_bytes()).unwrap();
    drop(client);
    server.signal(Signal::CONT);

    eventually("the ack has run", || rig.counts()[2] == 0);
    assert_eq!((rig.counts(), rig.run("stream drop log").text()), ([0; 4], "dropped 0\n"));
}
