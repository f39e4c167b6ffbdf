//! What one cell may reach, and which secrets go where.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use skillcell_contract::{Destination, Hosts, Secret};

use crate::addresses::is_public;
use crate::names;

const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// A skill cannot listen below this anyway.
const FIRST_OPEN_PORT: u16 = 1024;

#[derive(Clone, Default, PartialEq)]
pub struct Rules {
    pub hosts: Vec<Destination>,
    /// Those with no hosts are of no concern here.
    pub secrets: Vec<Secret>,
    /// Those of `hosts` whose names may lead to any address, as the user's own registries may.
    pub trusted: Vec<Destination>,
    /// Whether connections may carry nothing but GET and HEAD requests without a body.
    pub only_get: bool,
    /// Decides on each request to `hosts`, before anything is dialled.
    pub tap: Option<crate::SharedTap>,
}

/// Where one connection is going.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub host: Host,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Host {
    Name(String),
    Address(IpAddr),
}

impl Rules {
    /// Where the cell must take connections. They leave the skill its own use of a port where they can.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        let (any_ipv4, any_ipv6) = (Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into());
        let mut wanted: BTreeSet<(u16, IpAddr)> = BTreeSet::new();
        for destination in &self.hosts {
            let addresses = match &destination.hosts {
                Hosts::Name(name) => names::fixed_address(self, name).map(IpAddr::V4).into_iter().collect(),
                Hosts::Address(address) => vec![*address],
                Hosts::Localhost => LOCALHOST.into(),
                Hosts::Below(_) => vec![any_ipv4],
                Hosts::AnyPublic => vec![any_ipv4, any_ipv6],
            };
            wanted
                .extend(destination.ports().iter().flat_map(|port| addresses.iter().map(|address| (*port, *address))));
        }
        let widened = wanted.iter().map(|&(port, address)| {
            let any = if address.is_ipv4() { any_ipv4 } else { any_ipv6 };
            SocketAddr::new(if port < FIRST_OPEN_PORT || wanted.contains(&(port, any)) { any } else { address }, port)
        });
        widened.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn allow(&self, target: &Target) -> bool {
        self.hosts.iter().any(|destination| target.is_in(destination))
    }

    /// Whether this very address was granted, rather than as one of the public's.
    pub(crate) fn name_address(&self, address: SocketAddr) -> bool {
        let target = Target { host: Host::Address(address.ip()), port: address.port() };
        self.hosts.iter().any(|destination| destination.hosts != Hosts::AnyPublic && target.is_in(destination))
    }

    pub(crate) fn secrets_for<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Secret> {
        self.secrets.iter().filter(|secret| secret.hosts.iter().any(|destination| target.is_in(destination)))
    }
}

impl Target {
    pub fn is_in(&self, destination: &Destination) -> bool {
        let has_host = match (&self.host, &destination.hosts) {
            (Host::Name(name), hosts) => hosts.has_name(name),
            (Host::Address(address), Hosts::Address(granted)) => address == granted,
            (Host::Address(address), Hosts::Localhost) => LOCALHOST.contains(address),
            (Host::Address(address), Hosts::AnyPublic) => is_public(*address),
            (Host::Address(_), Hosts::Name(_) | Hosts::Below(_)) => false,
        };
        has_host && destination.ports().contains(&self.port)
    }

    /// None for a name. `localhost` has two, and a server may listen on either.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let Host::Address(address) = self.host else { return Vec::new() };
        let others = LOCALHOST.into_iter().filter(|other| LOCALHOST.contains(&address) && *other != address);
        [address].into_iter().chain(others).collect()
    }

    pub fn is_on_loopback(&self) -> bool {
        matches!(self.host, Host::Address(address) if address.is_loopback())
    }

    /// The same port of the host that a `Host` header or a server name gives.
    pub fn renamed(&self, authority: &str) -> Self {
        let name = authority.split(':').next().unwrap_or(authority).to_ascii_lowercase();
        Self { host: Host::Name(name.strip_suffix('.').unwrap_or(&name).to_owned()), port: self.port }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Name(name) => write!(f, "{name}:{}", self.port),
            Host::Address(address) => SocketAddr::new(*address, self.port).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(hosts: &str) -> Rules {
        Rules { hosts: hosts.split(' ').map(|host| host.parse().unwrap()).collect(), ..Rules::default() }
    }

    #[test]
    fn no_two_listeners_overlap() {
        let listeners = rules("a.test b.test:443 a.test:5432 c.test:8080 *.c.test:8080 localhost:3000").listeners();
        let listeners: Vec<_> = listeners.iter().map(SocketAddr::to_string).collect();
        assert_eq!(
            listeners.join(" "),
            "0.0.0.0:80 0.0.0.0:443 0.0.0.0:8080 127.0.0.1:3000 127.77.0.1:5432 [::1]:3000"
        );
    }

    #[test]
    fn any_public_host_is_no_local_address_and_no_other_port() {
        let allows =
            |address: &str, port| rules("*").allow(&Target { host: Host::Address(address.parse().unwrap()), port });
        assert!(allows("8.8.8.8", 443) && allows("2606:4700::1111", 80));
        assert!(
            !allows("8.8.8.8", 53) && !allows("127.0.0.1", 80) && !allows("169.254.169.254", 80) && !allows("::1", 80)
        );
        assert!(!rules("*").name_address("8.8.8.8:443".parse().unwrap()));
    }
}
