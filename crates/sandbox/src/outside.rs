//! The cell's way out. Nothing leaves its network namespace, except through connections that the supervisor accepts
//! there and hands on.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::BorrowedFd;

use rustix::net::{RecvFlags, SendFlags};

const HEADER_BYTES: usize = 12;
const IPV4_QUESTION: [u8; 4] = [0, 1, 0, 1];
const HTTPS_QUESTION: [u8; 4] = [0, 65, 0, 1];

/// None of these may block for more than a moment.
pub trait Outside {
    /// The address that stands for a name in the cell, if the name is granted.
    fn address_of(&mut self, name: &str) -> Option<Ipv4Addr>;
    /// Only for reporting and for a prompt failure: the cell can change an address after it was seen.
    fn route(&mut self, address: SocketAddr, is_tcp: &dyn Fn() -> bool) -> Route;
    /// Takes a connection to one of the plan's listeners, with where the cell meant it to go.
    fn serve(&mut self, connection: TcpStream, destination: SocketAddr);
}

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Granted,
    /// Granted, and known to have no server.
    Down,
    /// With the host and port, as the skill knows them.
    Refused(String),
    /// The cell's own loopback.
    Private,
}

impl Route {
    pub fn ungranted(address: SocketAddr) -> Self {
        let ip = address.ip().to_canonical();
        let is_private = ip.is_loopback() || ip.is_unspecified();
        if is_private { Self::Private } else { Self::Refused(SocketAddr::new(ip, address.port()).to_string()) }
    }
}

/// Answers one DNS query. Returns its name if that has no address.
pub(crate) fn answer_name_query(
    socket: BorrowedFd<'_>,
    address_of: impl FnOnce(&str) -> Option<Ipv4Addr>,
) -> Option<String> {
    let mut packet = [0; 512];
    let (length, _, asker) = rustix::net::recvfrom(socket, &mut packet[..], RecvFlags::DONTWAIT).ok()?;
    let (reply, refused) = answer(packet.get(..length)?, address_of)?;
    let _ = rustix::net::sendto(socket, &reply, SendFlags::DONTWAIT, &asker?);
    refused
}

/// The reply to a DNS query, and its name if that has no address.
pub(crate) fn answer(
    packet: &[u8],
    address_of: impl FnOnce(&str) -> Option<Ipv4Addr>,
) -> Option<(Vec<u8>, Option<String>)> {
    let (name, query) = read_query(packet)?;
    // A reverse look-up is how servers and mail clients learn their own name.
    let is_reverse = name.ends_with(".in-addr.arpa") || name.ends_with(".ip6.arpa");
    let address = (!is_reverse).then(|| address_of(&name)).flatten();
    // Browsers also ask for other records, under names such as `_8443._https.example.com`.
    let is_refused = address.is_none() && !is_reverse && !query.ends_with(&HTTPS_QUESTION);
    Some((reply(query, address), is_refused.then_some(name)))
}

/// The name in lower case, and the packet up to the end of its first question.
fn read_query(packet: &[u8]) -> Option<(String, &[u8])> {
    let mut labels = Vec::new();
    let mut rest = packet.get(HEADER_BYTES..)?;
    while let (&size @ 1..64, after) = rest.split_first()? {
        let label;
        (label, rest) = after.split_at_checked(size.into())?;
        labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
    }
    // The name's last byte, its type and its class.
    Some((labels.join("."), packet.get(..packet.len() - rest.len() + 5)?))
}

/// A granted name has an IPv4 address that is never cached, and no other record. Any other name does not exist.
fn reply(query: &[u8], address: Option<Ipv4Addr>) -> Vec<u8> {
    let answer = address.filter(|_| query.ends_with(&IPV4_QUESTION));
    let status = if address.is_some() { 0x80 } else { 0x83 };
    let mut reply = query.to_vec();
    reply[2..HEADER_BYTES].copy_from_slice(&[0x81, status, 0, 1, 0, answer.is_some().into(), 0, 0, 0, 0]);
    if let Some(address) = answer {
        let same_name = [0xc0, HEADER_BYTES as u8];
        reply.extend([&same_name[..], &IPV4_QUESTION, &[0, 0, 0, 0, 0, 4], &address.octets()].concat());
    }
    reply
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn query(id: u16, name: &str, kind: u8) -> Vec<u8> {
        let labels = name.split('.').flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat());
        [&id.to_be_bytes()[..], &[1, 0, 0, 1, 0, 0, 0, 0, 0, 0], &Vec::from_iter(labels), &[0, 0, kind, 0, 1]].concat()
    }

    #[test]
    fn a_query_is_read_whole_or_not_at_all() {
        let query = [&[7, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1][..], b"\x03API\x04test\0", &IPV4_QUESTION].concat();
        let with_options = [&query[..], &[0, 0, 41, 16, 0]].concat();
        assert_eq!(read_query(&with_options), Some(("api.test".into(), &query[..])));
        assert!((0..query.len()).all(|length| read_query(&query[..length]).is_none()));
        assert!(reply(&query, Some(Ipv4Addr::new(127, 77, 0, 1))).ends_with(&[0, 4, 127, 77, 0, 1]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn only_a_granted_name_exists_and_only_as_ipv4(
            id: u16,
            name in r"([a-zA-Z0-9_-]{1,63}\.){0,3}Test",
            kind in prop::sample::select(vec![1, 16, 28, 65]),
            options in prop::collection::vec(any::<u8>(), 0..20),
            is_granted: bool,
        ) {
            let (query, name) = (query(id, &name, kind), name.to_lowercase());
            let address_of = |asked: &str| (is_granted && asked == name).then_some(Ipv4Addr::new(127, 77, 0, 1));
            let (reply, refused) = answer(&[query.clone(), options].concat(), address_of).unwrap();
            let (status, answers) = (if is_granted { 0 } else { 3 }, u8::from(is_granted && kind == 1));
            let (head, record) = reply.split_at(query.len());
            prop_assert_eq!(head, [&query[..2], &[0x81, 0x80 | status, 0, 1, 0, answers], &query[8..]].concat());
            prop_assert_eq!(record, [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 77, 0, 1].repeat(answers.into()));
            prop_assert_eq!(refused, (!is_granted && kind != 65).then_some(name));
        }

        #[test]
        fn a_damaged_query_gets_an_address_only_if_it_still_has_the_name(
            changes in prop::collection::vec((0..26_usize, any::<u8>()), 0..4),
            length in 0..60_usize,
        ) {
            let mut packet = query(7, "api.test", 1);
            changes.into_iter().for_each(|(at, byte)| packet[at] = byte);
            packet.truncate(length);
            if let Some((reply, _)) = answer(&packet, |name| (name == "api.test").then_some(Ipv4Addr::LOCALHOST)) {
                prop_assert!(reply[..2] == packet[..2] && reply.len() <= packet.len() + 16);
                prop_assert!(reply[7] == 0 || packet[13..16].eq_ignore_ascii_case(b"api") && packet[17..21].eq_ignore_ascii_case(b"test"));
            }
        }
    }
}
