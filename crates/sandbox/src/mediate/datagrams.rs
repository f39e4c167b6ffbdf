//! Stand-ins for UDP and netlink sockets. A real one could send anywhere, with no call that names the place in a register.
//!
//! Each is a Unix socket whose other end is the supervisor's. That answers name queries, says that the loopback is the
//! only interface, and drops the rest.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;

use rustix::event::{Timespec, epoll};
use rustix::io::Result;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::caller::{Answer, Caller};
use super::loopback::encode;
use super::sockets::{Kind, Socket, Sockets, give_address};
use crate::observe::internet_address;
use crate::os::random_bytes;
use crate::outside;

const NAME_PORT: u16 = 53;
/// The port, or the netlink address, that a socket is said to have been given.
const OWN_PORT: u16 = 32768;
const LOOPBACK_INDEX: [u8; 4] = 1u32.to_ne_bytes();

impl Socket {
    pub fn made_up_name(&self) -> Vec<u8> {
        let peer = self.peer.as_deref().and_then(internet_address);
        let ip: IpAddr = match (self.family, peer.map(|peer| peer.ip().to_canonical())) {
            (libc::AF_NETLINK, _) => {
                return [
                    &(libc::AF_NETLINK as u16).to_ne_bytes()[..],
                    &[0; 2],
                    &u32::from(OWN_PORT).to_ne_bytes(),
                    &[0; 4],
                ]
                .concat();
            }
            (libc::AF_INET, _) => Ipv4Addr::LOCALHOST.into(),
            (_, Some(IpAddr::V4(_))) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
            _ => Ipv6Addr::LOCALHOST.into(),
        };
        encode((ip, OWN_PORT).into())
    }
}

impl Sockets {
    /// The cell's end and ours. This kind of socket ignores any address that a message is sent to.
    pub fn create_for_datagrams(&self, kind: Kind, flags: SocketFlags) -> Result<(OwnedFd, OwnedFd)> {
        let (theirs, ours) = rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        if kind == Kind::Routes {
            // Read as a netlink address, a name that starts with zeroes is the kernel's.
            rustix::net::bind(
                &ours,
                &SocketAddrUnix::new_abstract_name(&[&[0; 9][..], &random_bytes::<16>()].concat())?,
            )?;
        }
        let inode = epoll::EventData::new_u64(rustix::fs::fstat(&theirs)?.st_ino);
        epoll::add(&self.datagrams, &ours, inode, epoll::EventFlags::IN)?;
        Ok((theirs, ours))
    }

    /// Resolvers check who answered. The kernel has no address to give, and leaves this one in place.
    pub fn name_sender(&self, caller: &Caller<'_>) -> Result<Answer> {
        let socket = self.subject(caller)?.and_then(|inode| self.all.get(&inode));
        if let Some(peer) = socket.filter(|socket| socket.kind == Kind::Udp).and_then(|socket| socket.peer.as_ref()) {
            give_address(caller, peer, caller.call.arguments[4], caller.call.arguments[5])?;
        }
        Ok(Answer::Resume)
    }

    /// Returns the name in a query, if that has no address.
    pub fn answer_datagram(&mut self, address_of: impl FnOnce(&str) -> Option<Ipv4Addr>) -> Option<String> {
        let mut events = [std::mem::MaybeUninit::uninit()];
        let event: epoll::Event =
            *epoll::wait(&self.datagrams, &mut events, Some(&Timespec::default())).ok()?.0.first()?;
        let (flags, inode) = (event.flags, event.data.u64());
        let socket = self.all.get(&inode)?;
        let held = socket.held();
        let mut packet = [0; 512];
        let (length, _) = rustix::net::recv(held.as_ref()?, &mut packet[..], RecvFlags::DONTWAIT).unwrap_or_default();
        // An empty message cannot be told from the end, which would stay readable for ever.
        if length == 0 || flags.contains(epoll::EventFlags::ERR) {
            let _ = epoll::delete(&self.datagrams, held.as_ref()?);
            drop(held);
            self.all.remove(&inode);
            return None;
        }
        let (reply, refused) = match socket.peer.as_deref().and_then(internet_address) {
            _ if socket.kind == Kind::Routes => (describe_loopback(&packet[..length])?, None),
            Some(peer) if peer.port() == NAME_PORT && peer.ip().is_loopback() => {
                outside::answer(&packet[..length], address_of)?
            }
            _ => return None,
        };
        let _ = rustix::net::send(held.as_ref()?, &reply, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        refused
    }
}

/// The answer to a netlink request for the list of interfaces or addresses. Any other list is empty.
fn describe_loopback(request: &[u8]) -> Option<Vec<u8>> {
    let (wanted, sequence) = (u16::from_ne_bytes(*request.get(4..)?.first_chunk()?), request.get(8..12)?);
    let message = |kind: u16, body: &[u8]| {
        let (length, flags, port) = (16 + body.len() as u32, libc::NLM_F_MULTI as u16, u32::from(OWN_PORT));
        [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), sequence, &port.to_ne_bytes(), body]
            .concat()
    };
    let field = |kind: u16, value: &[u8]| {
        let padding = &[0; 3][..value.len().next_multiple_of(4) - value.len()];
        [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value, padding].concat()
    };
    let entry = match wanted {
        libc::RTM_GETLINK => {
            let state = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING).to_ne_bytes();
            let head = [&[0; 2][..], &libc::ARPHRD_LOOPBACK.to_ne_bytes(), &LOOPBACK_INDEX, &state, &[0; 4]].concat();
            message(
                libc::RTM_NEWLINK,
                &[head, field(libc::IFLA_IFNAME, b"lo\0"), field(libc::IFLA_ADDRESS, &[0; 6])].concat(),
            )
        }
        libc::RTM_GETADDR => {
            let head = [[libc::AF_INET as u8, 8, 0, libc::RT_SCOPE_HOST], LOOPBACK_INDEX].concat();
            let [address, local] =
                [libc::IFA_ADDRESS, libc::IFA_LOCAL].map(|kind| field(kind, &Ipv4Addr::LOCALHOST.octets()));
            message(libc::RTM_NEWADDR, &[head, address, local, field(libc::IFA_LABEL, b"lo\0")].concat())
        }
        _ => Vec::new(),
    };
    Some([entry, message(libc::NLMSG_DONE as u16, &[0; 4])].concat())
}
