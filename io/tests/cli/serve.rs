//! `serve`: signals, sockets, passwords and metrics.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;

use crate::rig::{Ran, Rig, Running};

fn manifest(name: &str) -> String {
    format!(r#"{{"version": 1, "queues": [{{"name": "{name}"}}]}}"#)
}

#[test]
fn a_signal_closes_cleanly_and_keeps_the_messages() {
    for (signal, code) in [(Signal::TERM, Some(0)), (Signal::INT, Some(0)), (Signal::KILL, None)] {
        let mut rig = Rig::serving("--durability process");
        rig.run("declare jobs").text();
        rig.run("put jobs kept").text();
        assert_eq!(rig.stop(signal), code);
        assert_eq!(rig.column("peek jobs", "payload"), ["kept"]);
    }
}

#[test]
fn sighup_applies_the_manifest_again_and_survives_a_bad_one() {
    let mut rig = Rig::new();
    rig.write("queues.json", manifest("jobs"));
    rig.serve("--manifest queues.json");
    for (text, logged) in [("{".into(), "was not applied"), (manifest("mail"), "applied the")] {
        rig.write("queues.json", text);
        let server = rig.server.as_mut().unwrap();
        server.signal(Signal::HUP);
        server.await_log(logged);
        rig.run("put jobs a").text();
    }
    rig.run("put mail a").text();
}

/// Puts a FIFO in the place of the manifest.
fn make_fifo(rig: &Rig) {
    mkfifoat(CWD, rig.path("fifo"), Mode::RWXU).unwrap();
    fs::rename(rig.path("fifo"), rig.path("queues.json")).unwrap();
}

/// Returns once the server has opened the FIFO. Its read hangs for as long as the file is kept.
fn await_reader(rig: &Rig) -> File {
    File::options().write(true).open(rig.path("queues.json")).unwrap()
}

#[test]
fn sigterm_ends_a_start_that_hangs() {
    let rig = Rig::new();
    make_fifo(&rig);
    let server = Running::start(rig.command("serve --listen 127.0.0.1:0 --manifest queues.json"));
    let _writer = await_reader(&rig);
    assert_eq!(server.stop(Signal::TERM), Some(0));
}

#[test]
fn a_reload_that_hangs_holds_up_neither_the_next_nor_sigterm() {
    let mut rig = Rig::new();
    rig.write("queues.json", manifest("jobs"));
    rig.serve("--manifest queues.json");
    make_fifo(&rig);
    rig.server.as_ref().unwrap().signal(Signal::HUP);
    let _writer = await_reader(&rig);

    fs::remove_file(rig.path("queues.json")).unwrap();
    rig.write("queues.json", manifest("mail"));
    let server = rig.server.as_mut().unwrap();
    server.signal(Signal::HUP);
    server.await_log("applied the manifest");
    rig.run("put mail a").text();
    assert_eq!(rig.stop(Signal::TERM), Some(0));
}

#[test]
fn sigterm_is_heeded_when_the_parent_has_blocked_it() {
    let rig = Rig::new();
    // A child inherits the mask of the thread that starts it.
    let blocked = nix::sys::signal::SigSet::from(nix::sys::signal::SIGTERM);
    blocked.thread_block().unwrap();
    let mut server = Running::start(rig.command("serve --socket s"));
    blocked.thread_unblock().unwrap();
    assert_eq!(server.line(), "listening on s");
    assert_eq!(server.stop(Signal::TERM), Some(0));
}

#[test]
#[ignore = "waits 15 s; .ci/servers runs it"]
fn sigterm_ends_a_server_that_hangs_on_a_log_that_nobody_reads() {
    let mut rig = Rig::serving("--log debug");
    let addr = rig.place.trim_start_matches("--addr ");
    let is_served = || {
        let mut socket = TcpStream::connect(addr).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(2))).unwrap();
        socket.write_all(b"*1\r\n$4\r\nPING\r\n").and_then(|()| socket.read(&mut [0; 16])).is_ok()
    };
    assert!(!(0..5000).all(|_| is_served()), "the log has filled its pipe");
    assert_eq!(rig.stop(Signal::TERM), Some(1));
}

#[test]
fn a_manifest_that_has_no_room_waits_while_the_server_is_drained() {
    let mut rig = Rig::serving("--durability process --max-disk-bytes 1MiB");
    rig.run("declare jobs").text();
    rig.feed("put jobs", &format!("{}\n", "a".repeat(200)).repeat(2500).into_bytes()).text();
    rig.stop(Signal::TERM);

    rig.write("queues.json", manifest("mail"));
    rig.serve("--max-disk-bytes 256KiB --manifest queues.json");
    rig.server.as_mut().unwrap().await_log("wait for room");
    rig.run("put mail a").fails(1, "mail");
    rig.run("purge jobs --yes").text();
    rig.server.as_mut().unwrap().await_log("applied the manifest");
    rig.run("put mail a").text();
}

#[test]
fn a_password_comes_from_a_file_or_the_environment() {
    let mut rig = Rig::new();
    rig.write("secret", "\u{feff}open sesame\r\n  \r\n");
    rig.serve("--password-file secret");
    rig.run("stats --password-file secret").text();
    let utf16 = "\u{feff}open sesame\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    rig.write("utf16", utf16.collect::<Vec<_>>());
    rig.run("stats --password-file utf16").text();
    Ran::of(rig.command("stats").env("LEASEQ_PASSWORD", "open sesame"), b"").text();
    Ran::of(rig.command("stats").env("LEASEQ_PASSWORD", "wrong"), b"").fails(1, "password");
    rig.run("stats").fails(1, "password");
}

#[test]
fn a_server_that_would_be_unguarded_does_not_start() {
    let rig = Rig::new();
    rig.run("serve --listen 0.0.0.0:0").fails(2, "--password-file");
    let serve = "serve --listen 127.0.0.1:0";
    Ran::of(rig.command(serve).env("LEASEQ_PASSWORD", ""), b"").fails(2, "is empty");
    let files: [(&[u8], _); 5] = [
        (b"\n", "is empty"),
        (b"a\nb", "lines"),
        (b"a \n", "space"),
        (b"a\0b\0", "UTF-16"),
        (&[1; 9000], "long"),
    ];
    for (bytes, saying) in files {
        rig.write("secret", bytes);
        rig.run(&format!("{serve} --password-file secret")).fails(1, saying);
    }
    assert!(!rig.path("data").exists());
}

#[test]
fn the_socket_and_the_directory_are_the_owners_alone() {
    let rig = Rig::new();
    let mut server = Running::start(rig.command("serve --socket s"));
    assert_eq!(server.line(), "listening on s");
    rig.run_bare("declare jobs --socket s").text();
    for name in ["s", "data"] {
        assert_eq!(rig.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    assert_eq!(server.stop(Signal::TERM), Some(0));
    rig.run_bare("stats --socket s").fails(1, "connect");
}

#[test]
fn the_memory_budget_refuses_what_it_cannot_hold() {
    let rig = Rig::serving("--max-memory 8MiB");
    rig.run("declare jobs").text();
    rig.feed("put jobs --whole", &vec![0; 9 << 20]).fails(1, "raise --max-memory");
    rig.run("put jobs small").text();
}

#[test]
fn the_disk_limit_refuses_puts_and_metrics_show_the_queue() {
    let mut rig = Rig::serving("--max-disk-bytes 1MiB --metrics 127.0.0.1:0");
    rig.run("declare jobs").text();
    rig.feed("put jobs --whole", &vec![0; 2 << 20]).fails(1, "stopped at line 1");
    rig.run("put jobs small").text();

    let url = rig.server.as_mut().unwrap().line();
    let mut socket = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    socket.read_to_string(&mut page).unwrap();
    assert!(page.contains(r#"{queue="jobs",state="ready"} 1"#), "{page}");
}
