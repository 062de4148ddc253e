//! Counting the requests that clients send to a server on loopback.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

/// It passes connections on, and counts its reads from the clients. A small request that waits for its answer is one read.
pub(crate) struct Relay {
    pub(crate) addr: SocketAddr,
    requests: Arc<AtomicU64>,
}

impl Relay {
    /// Its listener lasts as long as the process.
    pub(crate) fn to(server: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let relay = Self { addr: listener.local_addr()?, requests: Arc::default() };
        let requests = relay.requests.clone();
        thread::spawn(move || {
            listener.incoming().try_for_each(|client| pass_on(client?, server, requests.clone()))
        });
        Ok(relay)
    }

    pub(crate) fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }
}

fn pass_on(mut client: TcpStream, server: SocketAddr, requests: Arc<AtomicU64>) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut answers, &mut back).and(back.shutdown(Shutdown::Both)));
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(count @ 1..) = client.read(&mut buffer) {
            requests.fetch_add(1, Relaxed);
            server.write_all(&buffer[..count])?;
        }
        server.shutdown(Shutdown::Both)
    });
    Ok(())
}
