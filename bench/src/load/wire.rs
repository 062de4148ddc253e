//! Cycles through a server on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use leaseq::Durability;
use leaseq_io::Server;
use leaseq_io::resp::{Encoder, ReplyDecoder, Value};

use super::cycle::{self, QUEUE};
use super::payloads::{BATCH, SMALL};
use super::threads::{WAIT_LIMIT, together};
use crate::harness::Round;

/// How clients drive a server. A cycle is three round trips, whatever the depth.
#[derive(Clone, Copy)]
pub(crate) struct Clients {
    pub(crate) connections: usize,
    /// How many puts go in one pipeline. One request then takes them all, and one acknowledges them.
    pub(crate) depth: usize,
}

impl Clients {
    pub(crate) const PIPELINED: Self = Self { connections: 1, depth: BATCH };
    pub(crate) const SINGLE: Self = Self { connections: 1, depth: 1 };
    pub(crate) const CROWD: Self = Self { connections: 50, depth: 1 };

    /// Cycles a second. Each thread connects, and repeats `cycle` with the payloads to send.
    pub(crate) fn rate<C>(
        self,
        round: Round<'_>,
        connect: impl Fn() -> Result<C> + Sync,
        cycle: impl Fn(&mut C, &[&[u8]]) -> Result<()> + Sync,
    ) -> Result<f64> {
        let (payloads, start): (Vec<_>, _) = (SMALL.batch().collect(), Instant::now());
        let cycles = together(self.connections, || {
            let mut connection = connect()?;
            round.count(|number| {
                let first = number as usize * self.depth % BATCH;
                cycle(&mut connection, &payloads[first..][..self.depth]).map(|()| self.depth as u64)
            })
        })?;
        Ok(cycles as f64 / start.elapsed().as_secs_f64())
    }
}

/// A blocking RESP client, the same for leaseq and for Redis.
pub(crate) struct Resp<S = TcpStream> {
    stream: S,
    pub(crate) requests: Encoder,
    replies: ReplyDecoder,
    buffer: Vec<u8>,
}

impl Resp {
    pub(crate) fn connect(addr: SocketAddr) -> Result<Self> {
        connect(addr).map(Self::over)
    }
}

impl<S: Read + Write> Resp<S> {
    pub(crate) fn over(stream: S) -> Self {
        let (requests, replies) = Default::default();
        Self { stream, requests, replies, buffer: vec![0; 64 << 10] }
    }

    /// Sends the requests that are waiting, and reads one reply. An error reply is an error.
    pub(crate) fn reply(&mut self) -> Result<Value> {
        self.stream.write_all(self.requests.as_bytes())?;
        self.requests.clear();
        loop {
            match self.replies.decode()? {
                Some(Value::Error(text)) => bail!("the server said: {text}"),
                Some(value) => return Ok(value),
                None => {}
            }
            let count = self.stream.read(&mut self.buffer)?;
            ensure!(count > 0, "the server closed the connection");
            self.replies.feed(&self.buffer[..count]);
        }
    }

    pub(crate) fn expect_acked(&mut self, count: usize) -> Result<()> {
        let held = self.reply()?;
        ensure!(held.as_u64() == Some(count as u64), "{held:?} of {count} acks held");
        Ok(())
    }
}

pub(crate) fn connect(addr: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(addr)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(WAIT_LIMIT))?;
    Ok(stream)
}

/// Item `index` of a list.
pub(crate) fn item(list: &Value, index: usize) -> Result<&Value> {
    list.as_list().and_then(|items| items.get(index)).context("a reply is too short")
}

pub(crate) fn bytes(list: &Value, index: usize) -> Result<&[u8]> {
    Ok(item(list, index)?.as_bytes().context("a reply is of the wrong type")?)
}

pub(crate) fn cycles(round: Round<'_>, durability: Durability, clients: Clients) -> Result<f64> {
    let (engine, queue) = cycle::open(round.dir, durability)?;
    let server = Server::options().listen(([127, 0, 0, 1], 0).into()).start(&engine)?;
    let addr = server.addr().context("the server has no address")?;
    let rate = clients.rate(round, || Resp::connect(addr), one_cycle)?;
    cycle::expect_ready(&queue, 0).map(|()| rate)
}

pub(crate) fn one_cycle(client: &mut Resp<impl Read + Write>, payloads: &[&[u8]]) -> Result<()> {
    for payload in payloads {
        client.requests.request(&[b"Q.PUT", QUEUE.as_bytes(), payload]);
    }
    payloads.iter().try_for_each(|_| client.reply().map(drop))?;

    client.requests.array(4).bulk("Q.GET").bulk(QUEUE).bulk("COUNT").display(payloads.len());
    let leases = client.reply()?;
    client.requests.array(2 + payloads.len()).bulk("Q.ACK").bulk(QUEUE);
    for index in 0..payloads.len() {
        let lease = item(&leases, index)?;
        SMALL.check_any(bytes(lease, 3)?)?;
        client.requests.bulk(bytes(lease, 1)?);
    }
    client.expect_acked(payloads.len())
}
