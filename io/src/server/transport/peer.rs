//! Which user of the machine is at the other end of a connection.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;

use socket2::SockRef;

pub(crate) use system::SocketTable;
pub(super) use system::unix_user;

/// The server's own user and root, who could read its directory anyway.
pub(crate) fn is_trusted(user: u32) -> bool {
    user == 0 || user == rustix::process::geteuid().as_raw()
}

/// Fails for a peer that is not on this machine, or has closed its socket.
pub(crate) fn tcp_user(
    table: &SocketTable,
    stream: &impl AsFd,
    peer: SocketAddr,
) -> io::Result<u32> {
    let stream = SockRef::from(stream);
    let local = stream.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
    let user = table.owner(peer, local)?;
    // After a reset, another user's new connection can have the same two addresses. Not so while this
    // one is still connected.
    stream.peer_addr().map(|_| user)
}

#[cfg(target_os = "linux")]
mod system {
    use std::cell::Cell;
    use std::io;
    use std::net::SocketAddr;
    use std::os::fd::OwnedFd;

    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::inet::{
        ExtensionFlags, InetRequest, InetResponseHeader, SocketId, StateFlags,
    };
    use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
    use rustix::net::netlink::{SOCK_DIAG, SocketAddrNetlink};
    use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

    /// The index of `lo` in every network namespace. Sockets that are bound to no device match it too.
    const LOOPBACK_INTERFACE: u32 = 1;
    const ANY_COOKIE: [u8; 8] = [0xff; 8];

    /// The kernel's table of TCP sockets. A question names both ends of one socket, so it costs one
    /// lookup in a hash table however many there are, and is answered before `send` returns.
    pub(crate) struct SocketTable {
        netlink: OwnedFd,
        questions: Cell<u32>,
    }

    impl SocketTable {
        /// Fails unless the kernel can tell of the socket that is `listening`.
        pub(crate) fn open(listening: SocketAddr) -> io::Result<Self> {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let netlink = net::socket_with(
                AddressFamily::NETLINK,
                SocketType::DGRAM,
                flags,
                Some(SOCK_DIAG),
            )?;
            // A socket that is connected to the kernel takes no message from anyone else.
            net::connect(&netlink, &SocketAddrNetlink::new(0, 0))?;
            let table = Self { netlink, questions: Cell::new(0) };
            table.find(listening, SocketAddr::new(listening.ip(), 0)).map(|_| table)
        }

        /// The user who made the socket at `from` that is connected to `to`.
        pub(crate) fn owner(&self, from: SocketAddr, to: SocketAddr) -> io::Result<u32> {
            let found = self.find(from, to)?;
            // If there is no such socket, the kernel answers with one that listens at `from`. One that
            // has been closed has no inode, and may be reported as root's whoever made it.
            match found.socket_id.destination_port == to.port() && found.inode != 0 {
                true => Ok(found.uid),
                false => Err(io::Error::other("the peer has closed its socket")),
            }
        }

        fn find(&self, from: SocketAddr, to: SocketAddr) -> io::Result<InetResponseHeader> {
            let question = self.questions.get().wrapping_add(1);
            self.questions.set(question);
            let mut buffer = [0; 4096];
            let request = request(question, from, to);
            let bytes = &mut buffer[..request.buffer_len()];
            request.serialize(bytes);
            net::send(&self.netlink, bytes, SendFlags::empty())?;
            loop {
                let (count, _) = net::recv(&self.netlink, &mut buffer, RecvFlags::empty())?;
                let answer = NetlinkMessage::deserialize(&buffer[..count]);
                let answer = answer.map_err(|error| io::Error::other(error.to_string()))?;
                match answer.payload {
                    _ if answer.header.sequence_number != question => {}
                    NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) => {
                        return Ok(found.header);
                    }
                    NetlinkPayload::Error(error) => return Err(error.to_io()),
                    _ => return Err(io::ErrorKind::InvalidData.into()),
                }
            }
        }
    }

    fn request(question: u32, from: SocketAddr, to: SocketAddr) -> NetlinkMessage<SockDiagMessage> {
        let socket_id = SocketId {
            source_address: from.ip().to_canonical(),
            source_port: from.port(),
            destination_address: to.ip().to_canonical(),
            destination_port: to.port(),
            interface_id: LOOPBACK_INTERFACE,
            cookie: ANY_COOKIE,
        };
        let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
            family: if socket_id.source_address.is_ipv4() { AF_INET } else { AF_INET6 },
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::empty(),
            states: StateFlags::all(),
            socket_id,
        }));
        (request.header.flags, request.header.sequence_number) = (NLM_F_REQUEST, question);
        request.finalize();
        request
    }

    pub(crate) fn unix_user(stream: std::os::fd::BorrowedFd<'_>) -> io::Result<u32> {
        Ok(net::sockopt::socket_peercred(stream)?.uid.as_raw())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::net::SocketAddr;

    /// Only Linux tells who is at the other end of a TCP connection.
    pub(crate) enum SocketTable {}

    impl SocketTable {
        pub(crate) fn open(_listening: SocketAddr) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(crate) fn owner(&self, _from: SocketAddr, _to: SocketAddr) -> io::Result<u32> {
            match *self {}
        }
    }

    /// The mode of the socket's file has kept out all but its owner and root.
    pub(crate) fn unix_user(_stream: std::os::fd::BorrowedFd<'_>) -> io::Result<u32> {
        Ok(rustix::process::geteuid().as_raw())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn the_user_of_a_tcp_peer_is_known_until_it_closes_its_socket() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let addr = listener.local_addr().unwrap();
        let table = SocketTable::open(addr).unwrap();
        let client = std::net::TcpStream::connect(addr).unwrap();
        let (stream, peer) = listener.accept().unwrap();
        let user = || tcp_user(&table, &stream, peer).ok();

        client.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(user(), Some(rustix::process::geteuid().as_raw()));
        drop(client);
        assert_eq!(user(), None);
        assert!(table.owner(addr, SocketAddr::new(peer.ip(), 1)).is_err(), "a listener is no peer");
    }
}
