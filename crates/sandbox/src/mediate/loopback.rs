//! The cell's TCP, which runs over the host's loopback and must stay apart from everything else there.
//!
//! Whatever port the cell asks for, it gets one that the kernel picks. Connections among its own sockets carry a TCP
//! signature with a key that only the supervisor has, so no process of the host can be at either end of one.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use super::caller::Caller;
use crate::error::checked;
use crate::observe::internet_address;
use crate::os::random_bytes;

const FIRST_OPEN_PORT: u16 = 1024;

#[derive(Default)]
pub(super) struct Loopback {
    key: Option<[u8; 16]>,
    /// The port where the supervisor takes connections to granted hosts.
    gate: Option<u16>,
    /// Where each connection to the gate is meant to go, by where it comes from.
    expected: HashMap<SocketAddr, SocketAddr>,
}

impl Loopback {
    pub fn renew(&mut self) {
        self.key = None;
        self.expected.clear();
    }

    pub fn open_gate(&mut self) -> Result<TcpListener> {
        let gate = new_socket(SocketFlags::NONBLOCK)?;
        rustix::net::bind(&gate, &local(libc::AF_INET, Ipv4Addr::LOCALHOST, 0))?;
        rustix::net::listen(&gate, libc::SOMAXCONN)?;
        self.gate = Some(address_of(&gate)?.port());
        Ok(gate.into())
    }

    pub fn destination_of(&mut self, connection: &TcpStream) -> Option<SocketAddr> {
        // Unlike `getpeername`, this still answers once the other end has reset the connection.
        let (mut peer, mut length) = ([0u8; size_of::<libc::sockaddr_in>()], size_of::<libc::sockaddr_in>() as u32);
        let (socket, into) = (connection.as_raw_fd(), peer.as_mut_ptr().cast());
        // SAFETY: the kernel writes at most `length` bytes.
        checked(unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERNAME, into, &mut length) }).ok()?;
        self.expected.remove(&internet_address(&peer)?)
    }

    /// The real address for a connection to a granted host. Its source is this socket's alone, and tells it there.
    pub fn way_out(&mut self, socket: &OwnedFd, family: i32, destination: SocketAddr) -> Result<SocketAddr> {
        let gate = self.gate.ok_or(Errno::NETUNREACH)?;
        if address_of(socket)?.port() == 0 {
            // One address would run out of ports, since each stays taken for a minute.
            rustix::net::bind(socket, &local(family, Ipv4Addr::new(127, 0, 1, random_bytes::<1>()[0]), 0))?;
        }
        self.expected.insert(address_of(socket)?, SocketAddr::new(destination.ip().to_canonical(), destination.port()));
        Ok(local(family, Ipv4Addr::LOCALHOST, gate))
    }

    /// The real address of the one of the cell's `servers` that takes `destination`. Each is a name and a real port.
    pub fn way_to<'a>(
        &mut self,
        socket: &OwnedFd,
        family: i32,
        destination: SocketAddr,
        mut servers: impl Iterator<Item = (&'a [u8], u16)>,
    ) -> Result<SocketAddr> {
        let wanted = destination.ip().to_canonical();
        let takes = |name: SocketAddr| {
            let is_any = name.ip().is_unspecified() && (name.is_ipv6() || wanted.is_ipv4()) || wanted.is_unspecified();
            name.port() == destination.port() && (is_any || name.ip().to_canonical() == wanted)
        };
        let server = servers.find(|(name, port)| internet_address(name).is_some_and(takes) && is_listening(*port));
        let (_, port) = server.ok_or(Errno::CONNREFUSED)?;
        self.sign(socket, family)?;
        Ok(local(family, Ipv4Addr::LOCALHOST, port))
    }

    /// Returns the real port.
    pub fn listen(&mut self, caller: &Caller<'_>, socket: &OwnedFd, family: i32, backlog: i32) -> Result<u16> {
        self.sign(socket, family).inspect_err(|errno| caller.give_up("keep a skill's port from the host", *errno))?;
        // So that only a listener makes the port look taken.
        sockopt::set_socket_reuseaddr(socket, true)?;
        rustix::net::listen(socket, backlog)?;
        Ok(address_of(socket)?.port())
    }

    /// From now on the socket drops whatever is not signed with the cell's key, from any address.
    fn sign(&mut self, socket: &OwnedFd, family: i32) -> Result<()> {
        #[repr(C)]
        struct Signature {
            address: [u8; size_of::<libc::sockaddr_storage>()],
            flags: u8,
            prefix_bits: u8,
            key_bytes: u16,
            device: i32,
            key: [u8; 80],
        }
        const HAS_PREFIX: u8 = 1;
        let key = *self.key.get_or_insert_with(random_bytes);
        let mut signature = Signature {
            address: [0; _],
            flags: HAS_PREFIX,
            prefix_bits: 0,
            key_bytes: key.len() as u16,
            device: 0,
            key: [0; _],
        };
        let any = encode(local(family, Ipv4Addr::UNSPECIFIED, 0));
        signature.address[..any.len()].copy_from_slice(&any);
        signature.key[..key.len()].copy_from_slice(&key);
        let (value, length) = (std::ptr::from_ref(&signature).cast(), size_of_val(&signature) as u32);
        // SAFETY: `Signature` has the layout of `tcp_md5sig`.
        checked(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, value, length) })
            .map(drop)
    }
}

/// Binds to a free port of the host's loopback, and returns the name that the cell knows that by.
pub(super) fn bind(socket: &OwnedFd, family: i32, wanted: Option<SocketAddr>) -> Result<Vec<u8>> {
    rustix::net::bind(socket, &local(family, Ipv4Addr::LOCALHOST, 0))?;
    let any: IpAddr = if family == libc::AF_INET { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let mut name = wanted.unwrap_or(SocketAddr::new(any, 0));
    if name.port() == 0 {
        name.set_port(address_of(socket)?.port());
    }
    Ok(encode(name))
}

/// The address in a `bind`, if a cell with a loopback of its own could have it.
pub(super) fn own_address(name: &[u8]) -> Result<SocketAddr> {
    let address = internet_address(name).ok_or(Errno::AFNOSUPPORT)?;
    match address.ip().to_canonical() {
        ip if !ip.is_loopback() && !ip.is_unspecified() => Err(Errno::ADDRNOTAVAIL),
        _ if (1..FIRST_OPEN_PORT).contains(&address.port()) => Err(Errno::ACCESS),
        _ => Ok(address),
    }
}

pub(super) fn overlap(one: &[u8], other: &[u8]) -> bool {
    let Some((one, other)) = internet_address(one).zip(internet_address(other)) else { return false };
    let is_shared = one.ip() == other.ip() || one.ip().is_unspecified() || other.ip().is_unspecified();
    one.port() == other.port() && one.is_ipv4() == other.is_ipv4() && is_shared
}

/// As a `sockaddr_in` or a `sockaddr_in6`.
pub(super) fn encode(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 8]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, [&[0; 4][..], &ip.octets(), &[0; 4]].concat()),
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}

/// A closed port does not answer a signed connection, which would then wait instead of failing.
fn is_listening(port: u16) -> bool {
    let take = |probe: OwnedFd| {
        sockopt::set_socket_reuseaddr(&probe, true)?;
        rustix::net::bind(&probe, &local(libc::AF_INET, Ipv4Addr::LOCALHOST, port))
    };
    new_socket(SocketFlags::empty()).and_then(take).is_err()
}

fn new_socket(flags: SocketFlags) -> Result<OwnedFd> {
    rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)
}

/// All of it is IPv4 underneath.
fn local(family: i32, ip: Ipv4Addr, port: u16) -> SocketAddr {
    if family == libc::AF_INET { (ip, port).into() } else { (ip.to_ipv6_mapped(), port).into() }
}

fn address_of(socket: &OwnedFd) -> Result<SocketAddr> {
    let address = SocketAddr::try_from(rustix::net::getsockname(socket)?)?;
    Ok(SocketAddr::new(address.ip().to_canonical(), address.port()))
}
