//! A server that does nothing, to show what the client and the kernel take of a cycle.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;
use leaseq_io::resp::Encoder;

use crate::harness::Round;
use crate::load::payloads::{BATCH, SMALL};
use crate::load::{threads, wire};

const ID: &str = "1-1-100000";
const RECEIPT: &str = "1-1-100000.0123456789abcdef0000000100000001";

/// It never sleeps, and answers each of a cycle's three round trips with bytes made beforehand.
pub(crate) fn cycles(round: Round<'_>) -> Result<f64> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let addr = listener.local_addr()?;
    thread::scope(|scope| {
        let server = scope.spawn(|| serve(listener.accept()?.0));
        let rate =
            wire::Clients::PIPELINED.rate(round, || wire::Resp::connect(addr), wire::one_cycle);
        threads::join(server).and(rate)
    })
}

/// Each round trip's requests come in one write, which loopback delivers whole.
fn serve(mut stream: TcpStream) -> Result<()> {
    let [mut stored, mut leased, mut acked] = <[Encoder; 3]>::default();
    leased.array(BATCH);
    for payload in SMALL.batch() {
        stored.array(2).bulk(ID).integer(0);
        leased.array(6).bulk(ID).bulk(RECEIPT).integer(1).bulk(payload).nil().array(0);
    }
    acked.integer(BATCH as u64);
    stream.set_nodelay(true).and(stream.set_nonblocking(true))?;
    let (replies, mut buffer) = ([stored, leased, acked], vec![0; 64 << 10]);
    let mut replies = replies.iter().cycle().map(Encoder::as_bytes);
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(_) => stream.write_all(replies.next().unwrap_or_default())?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::yield_now(),
            Err(error) => return Err(error.into()),
        }
    }
}
