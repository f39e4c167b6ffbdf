//! Creates, binds and connects the cell's sockets.
//!
//! The supervisor creates each one, and keeps a copy until it is connected or listening: containers forbid taking a
//! copy from another process. Addresses are the cell's own names, and never reach the kernel as they were given.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::event::epoll;
use rustix::fs::{AtFlags, FileType};
use rustix::io::{Errno, Result};
use rustix::net::addr::SocketAddrArg;
use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType};

use super::caller::{Answer, Caller, DONE, Target, if_spare, name_of};
use super::family::Family;
use super::loopback::{self, Loopback};
use super::paths::{Files, Origin, find_below};
use crate::denials::Denials;
use crate::observe::{Use, internet_address, socket_path};
use crate::os::random_bytes;

const FEW_SOCKETS: usize = 32;
const MAX_SOCKETS: usize = 8192;

/// A `connect` to an internet address, which the supervisor must find a route for.
pub(crate) struct Dial {
    socket: u64,
    pub address: SocketAddr,
    pub is_tcp: bool,
}

pub(super) struct Sockets {
    family: Arc<Family>,
    /// By inode.
    pub all: HashMap<u64, Socket>,
    /// How many were left when the closed ones were last cleared.
    kept: usize,
    pub loopback: Loopback,
    /// Readable when the supervisor's end of a datagram socket is.
    pub datagrams: OwnedFd,
    waiting: Arc<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Unix,
    Tcp,
    Udp,
    Routes,
}

pub(super) struct Socket {
    pub kind: Kind,
    pub family: i32,
    /// Our copy, which a thread has while it connects. For datagrams, the other end.
    pub held: Arc<Mutex<Option<OwnedFd>>>,
    /// As the cell knows them.
    pub name: Option<Vec<u8>>,
    pub peer: Option<Vec<u8>>,
    /// The port of the host's loopback that it listens on.
    pub port: Option<u16>,
    /// The file that stands for an abstract name.
    file: Option<OwnedFd>,
    is_listening: bool,
}

impl Socket {
    pub fn held(&self) -> MutexGuard<'_, Option<OwnedFd>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sockets {
    pub fn new(family: Arc<Family>) -> Result<Self> {
        let (datagrams, loopback) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, Loopback::default());
        Ok(Self { family, all: HashMap::new(), kept: 0, loopback, datagrams, waiting: Arc::default() })
    }

    pub fn renew(&mut self) {
        self.all.clear();
        self.kept = 0;
        self.loopback.renew();
    }

    pub fn create(&mut self, family: i32, style: i32, protocol: i32) -> Result<Answer> {
        use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM};
        let shape = style & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        let kind = match (family, shape, protocol) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, _) => Kind::Unix,
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Kind::Tcp,
            (AF_INET | AF_INET6, SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Kind::Udp,
            (AF_NETLINK, SOCK_RAW | SOCK_DGRAM, libc::NETLINK_ROUTE) => Kind::Routes,
            (AF_UNIX, ..) => return Err(Errno::PERM),
            (AF_INET | AF_INET6 | AF_NETLINK, ..) => return Err(Errno::PROTONOSUPPORT),
            _ => return Err(Errno::AFNOSUPPORT),
        };
        if self.all.len() >= FEW_SOCKETS + 2 * self.kept {
            self.clear_closed();
        }
        if self.all.len() >= MAX_SOCKETS {
            return Err(Errno::NFILE);
        }
        let flags = SocketFlags::from_bits_retain((style & libc::SOCK_NONBLOCK) as u32) | SocketFlags::CLOEXEC;
        let (file, held) = match kind {
            Kind::Udp | Kind::Routes => self.create_for_datagrams(kind, flags)?,
            Kind::Unix | Kind::Tcp => {
                let (domain, shape) = (AddressFamily::from_raw(family as _), SocketType::from_raw(shape as _));
                let socket = rustix::net::socket_with(domain, shape, flags, None)?;
                if family == AF_INET6 {
                    rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
                }
                (rustix::io::fcntl_dupfd_cloexec(&socket, 0)?, socket)
            }
        };
        let held = Arc::new(Some(if_spare(held)?).into());
        let socket = Socket { kind, family, held, name: None, peer: None, port: None, file: None, is_listening: false };
        self.all.insert(rustix::fs::fstat(&file)?.st_ino, socket);
        Ok(Answer::File { file, closes_on_exec: style & libc::SOCK_CLOEXEC != 0 })
    }

    fn clear_closed(&mut self) {
        let inode =
            |text: Vec<u8>| str::from_utf8(&text).ok()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok();
        let open: HashSet<u64> = self.family.descriptors().filter_map(|(_, text)| inode(text)).collect();
        self.all.retain(|inode, _| open.contains(inode));
        self.kept = self.all.len();
    }

    /// The socket that is a call's first argument. `None` for one that came from `accept` or `socketpair`.
    pub fn subject(&self, caller: &Caller<'_>) -> Result<Option<u64>> {
        let status = rustix::fs::fstat(caller.descriptor(caller.call.arguments[0] as i32)?)?;
        if FileType::from_raw_mode(status.st_mode) != FileType::Socket {
            return Err(Errno::NOTSOCK);
        }
        Ok(Some(status.st_ino).filter(|inode| self.all.contains_key(inode)))
    }

    fn get(&mut self, inode: u64) -> Result<&mut Socket> {
        self.all.get_mut(&inode).ok_or(Errno::BADF)
    }

    pub fn bind(&mut self, caller: &Caller<'_>, files: &Files) -> Result<Answer> {
        let (inode, mut name) = (self.subject(caller)?.ok_or(Errno::INVAL)?, address_in(caller)?);
        let is_taken = |sockets: &Self| {
            let kind = sockets.all.get(&inode).map(|socket| socket.kind);
            let mut names = sockets.all.values().filter(|other| Some(other.kind) == kind).flat_map(|other| &other.name);
            names.any(|other| match kind {
                Some(Kind::Tcp) => loopback::overlap(other, &name),
                _ => kind == Some(Kind::Unix) && socket_path(&name).is_none() && *other == name,
            })
        };
        if is_taken(self) {
            self.clear_closed();
            if is_taken(self) {
                return Err(Errno::ADDRINUSE);
            }
        }
        let socket = self.get(inode)?;
        let guard = socket.held();
        let held = guard.as_ref().filter(|_| socket.name.is_none()).ok_or(Errno::INVAL)?;
        let mut file = None;
        match (socket.kind, socket_path(&name)) {
            (Kind::Routes, _) => return Ok(DONE),
            (Kind::Udp, _) => name = loopback::encode(loopback::own_address(&name)?),
            (Kind::Tcp, _) => name = loopback::bind(held, socket.family, Some(loopback::own_address(&name)?))?,
            (Kind::Unix, Some(path)) => {
                let target = Target { folder: libc::AT_FDCWD, path, follows: false };
                let in_use = |errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno };
                let (folder, name) = files.new_entry(caller, &target).map_err(in_use)?;
                // The file gets the socket's own mode, less the umask even under a default ACL.
                let own = rustix::fs::fstat(held)?.st_mode & 0o777;
                let mode = files.new_mode(caller, &folder, own & !files.family.umask_of(caller.thread)?)?;
                rustix::fs::fchmod(held, mode.wanted)?;
                rustix::net::bind(held, &SocketAddrUnix::new(folder.name()?.join(&name))?)?;
                mode.restore_below(&folder.found()?.handle, &name);
            }
            // Abstract names are the whole machine's. A file that has lost its name is nobody else's.
            (Kind::Unix, None) => {
                let (folder, unique) =
                    (&files.storage.folder, format!("proc/{:x}", u128::from_ne_bytes(random_bytes())));
                rustix::net::bind(held, &SocketAddrUnix::new(name_of(folder).join(&unique))?)?;
                let found = find_below(folder.as_fd(), Path::new(&unique));
                file = Some(rustix::fs::unlinkat(folder, &unique, AtFlags::empty()).and(found).and_then(if_spare)?);
                if name.len() == size_of::<libc::sa_family_t>() {
                    name.extend(format!("\0{inode:x}").bytes());
                }
            }
        }
        drop(guard);
        (socket.name, socket.file) = (Some(name), file);
        Ok(DONE)
    }

    pub fn listen(&mut self, caller: &Caller<'_>, backlog: i32) -> Result<Answer> {
        let inode = self.subject(caller)?.ok_or(Errno::INVAL)?;
        let socket = self.all.get_mut(&inode).ok_or(Errno::BADF)?;
        let held = socket.held.clone();
        let mut held = held.lock().unwrap_or_else(PoisonError::into_inner);
        match (socket.kind, &*held) {
            _ if socket.is_listening => return Ok(DONE),
            (Kind::Udp | Kind::Routes, _) => return Err(Errno::OPNOTSUPP),
            (Kind::Unix, Some(held)) if socket.name.is_some() => rustix::net::listen(held, backlog)?,
            (Kind::Tcp, Some(held)) => {
                if socket.name.is_none() {
                    socket.name = Some(loopback::bind(held, socket.family, None)?);
                }
                socket.port = Some(self.loopback.listen(caller, held, socket.family, backlog)?);
            }
            _ => return Err(Errno::INVAL),
        }
        (*held, socket.is_listening) = (None, true);
        // A server that has closed may have had the same port.
        let port = socket.port;
        self.all
            .iter_mut()
            .filter(|(other, it)| **other != inode && it.port == port)
            .for_each(|(_, it)| it.port = None);
        Ok(DONE)
    }

    pub fn connect(&mut self, caller: &Caller<'_>, files: &Files, denials: &mut Denials) -> Result<Answer> {
        let (inode, name) = (self.subject(caller)?.ok_or(Errno::ISCONN)?, address_in(caller)?);
        let kind = self.get(inode)?.kind;
        let server = match (kind, internet_address(&name), socket_path(&name)) {
            (Kind::Tcp | Kind::Udp, Some(address), _) => {
                return Ok(Answer::Dial(Dial { socket: inode, address, is_tcp: kind == Kind::Tcp }));
            }
            (Kind::Udp | Kind::Routes, ..) => {
                self.get(inode)?.peer = None;
                return Ok(DONE);
            }
            (Kind::Tcp, ..) | (Kind::Unix, Some(_), _) => return Err(Errno::AFNOSUPPORT),
            (Kind::Unix, _, Some(path)) => {
                let path = files.absolute(caller, &Target { folder: libc::AT_FDCWD, path, follows: true })?;
                files.judge(caller, Use::Connect, &path, denials);
                let place = files.find_at(caller.thread, &path, true)?;
                // Only a socket among the private files is sure to be the cell's own.
                let is_own = place.origin == Origin::Private && place.access.write;
                Some(place.found.ok_or(Errno::NOENT)?.handle).filter(|_| is_own).ok_or(Errno::ACCESS)?
            }
            (Kind::Unix, _, None) => {
                let mut named = self.all.values().filter(|other| other.name.as_ref() == Some(&name));
                rustix::io::fcntl_dupfd_cloexec(
                    named.find_map(|other| other.file.as_ref()).ok_or(Errno::CONNREFUSED)?,
                    0,
                )?
            }
        };
        self.join(caller, inode, name, SocketAddrUnix::new(name_of(&server))?.as_any(), Some(server))
    }

    /// If it `leaves`, it goes to the gate. Otherwise it goes to a socket of the cell's, or nowhere.
    pub fn dial(&mut self, caller: &Caller<'_>, dial: &Dial, leaves: bool) -> Result<Answer> {
        let name = loopback::encode(dial.address);
        if !dial.is_tcp {
            self.get(dial.socket)?.peer = Some(name);
            return Ok(DONE);
        }
        let socket = self.all.get(&dial.socket).ok_or(Errno::BADF)?;
        let real = {
            let held = socket.held();
            let held = held.as_ref().ok_or(Errno::ISCONN)?;
            if leaves {
                self.loopback.way_out(held, socket.family, dial.address)?
            } else {
                let servers = self.all.values().filter_map(|server| Some((server.name.as_deref()?, server.port?)));
                self.loopback.way_to(held, socket.family, dial.address, servers)?
            }
        };
        self.join(caller, dial.socket, name, real.as_any(), None)
    }

    /// On a thread, since a server with a full queue must not hold up the supervisor. `real` may name `file`.
    fn join(
        &mut self,
        caller: &Caller<'_>,
        inode: u64,
        peer: Vec<u8>,
        real: SocketAddrAny,
        file: Option<OwnedFd>,
    ) -> Result<Answer> {
        let socket = self.get(inode)?;
        let (slot, held) = (socket.held.clone(), socket.held().take().ok_or(Errno::ISCONN)?);
        socket.peer = Some(peer);
        caller.later(&self.waiting, move |_| {
            let connected = rustix::io::retry_on_intr(|| rustix::net::connect(&held, &real));
            if connected.is_err_and(|errno| errno != Errno::INPROGRESS) {
                *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(held);
            }
            drop(file);
            connected.map(|()| DONE)
        })
    }

    /// Its own address or its peer's. The kernel may tell those that the cell did not choose.
    pub fn name(&self, caller: &Caller<'_>, of_peer: bool) -> Result<Answer> {
        let Some(socket) = self.subject(caller)?.and_then(|inode| self.all.get(&inode)) else {
            return Ok(Answer::Resume);
        };
        let name = match (socket.kind, of_peer) {
            (Kind::Udp | Kind::Routes, true) => Some(socket.peer.clone().ok_or(Errno::NOTCONN)?),
            (Kind::Udp | Kind::Routes, false) => Some(socket.name.clone().unwrap_or_else(|| socket.made_up_name())),
            (_, true) => socket.peer.clone().filter(|_| socket.held().is_none()),
            (_, false) => socket.name.clone(),
        };
        let Some(name) = name else { return Ok(Answer::Resume) };
        let [_, into, length, ..] = caller.call.arguments;
        give_address(caller, &name, into, length)?;
        caller.write(length, &(name.len() as u32).to_ne_bytes()).map(|()| DONE)
    }
}

fn address_in(caller: &Caller<'_>) -> Result<Vec<u8>> {
    let [_, address, length, ..] = caller.call.arguments;
    let fits =
        (size_of::<libc::sa_family_t>()..=size_of::<libc::sockaddr_storage>()).contains(&(length as u32 as usize));
    if fits { caller.bytes(address, length as u32 as usize) } else { Err(Errno::INVAL) }
}

/// Writes as much as there is room for, by the number at `length`.
pub(super) fn give_address(caller: &Caller<'_>, address: &[u8], into: u64, length: u64) -> Result<()> {
    let room = caller.bytes(length, size_of::<u32>())?.first_chunk().map_or(0, |room| u32::from_ne_bytes(*room));
    caller.write(into, &address[..address.len().min(room as usize)])
}
