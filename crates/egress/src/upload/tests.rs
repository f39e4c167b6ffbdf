use std::io::Read;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio::net::TcpStream;

use super::*;
use crate::Rules;

const RECORD_HEADER_BYTES: usize = 5;

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    prop::collection::vec(any::<Index>(), 0..8)
}

fn pieces<'b>(bytes: &'b [u8], cuts: &[Index]) -> Vec<&'b [u8]> {
    // Every other cut falls among the first bytes, which say how long the rest is.
    let inner = cuts.iter().zip([bytes.len(), 10].repeat(4)).map(|(cut, within)| cut.index(within).min(bytes.len()));
    let ends = Vec::from_iter(std::collections::BTreeSet::from_iter(inner.chain([0, bytes.len()])));
    ends.windows(2).map(|ends| &bytes[ends[0]..ends[1]]).collect()
}

/// What reaches `a.test` when each piece takes one read, and how that ends.
fn upload(port: u16, pieces: &[&[u8]]) -> (Vec<u8>, Result<(), Fault>) {
    let pair = |kind| socketpair(AddressFamily::UNIX, kind, SocketFlags::NONBLOCK, None).unwrap();
    let ((skill, from), (to, host)) = (pair(SocketType::SEQPACKET), pair(SocketType::STREAM));
    pieces.iter().for_each(|piece| _ = rustix::io::write(&skill, piece).unwrap());
    drop(skill);
    let hosts = ["a.test", "b.test"].map(|host| host.parse().unwrap()).into();
    let session = &Session::new(Arc::new(Rules { hosts, ..Rules::default() }));
    let target = &Target { host: Host::Name("a.test".into()), port };
    let outcome = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let [from, to] = [from, to].map(|socket| TcpStream::from_std(socket.into()).unwrap());
        Upload { session, target, forwarder: None, pump: Pump::new(&from, &to, None) }.run().await
    });
    let mut passed = Vec::new();
    std::fs::File::from(host).read_to_end(&mut passed).unwrap();
    (passed, outcome)
}

/// A real ClientHello, as one record.
fn hello(site: &str, is_old: bool) -> Vec<u8> {
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config =
        config.with_protocol_versions(&[if is_old { &rustls::version::TLS12 } else { &rustls::version::TLS13 }]);
    let config = config.unwrap().with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    let mut record = Vec::new();
    ClientConnection::new(config.into(), site.to_owned().try_into().unwrap()).unwrap().write_tls(&mut record).unwrap();
    record
}

/// Its body looks like a request for another site.
fn request(site: &str, framing: u8) -> String {
    let body = "GET / HTTP/1.1\r\nHost: body.test\r\n\r\n";
    let (head, length) = (format!("POST /é HTTP/1.1\r\nhOst: {site}:80\r\n"), body.len());
    match framing {
        0 => format!("{head}\r\n"),
        1 => format!("GET http://{site}/ HTTP/1.1\r\nHost: a.test\r\n\r\n"),
        2 => format!("{head}Content-Length: {length}\r\n\r\n{body}"),
        _ => format!("{head}Transfer-Encoding: chunked\r\n\r\n{length:x};a=b\r\n{body}\r\n0\r\nSum: 1\r\n\r\n"),
    }
}

fn site() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["a.test", "A.Test.", "b.test", "other.test", "a.test.other.test"])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(128) })]

    #[test]
    fn a_server_name_is_found_however_records_and_reads_split_it(site in site(), is_old: bool, records in cuts(), reads in cuts()) {
        let record = |piece: &[u8]| [&[TLS_HANDSHAKE, 3, 1][..], &(piece.len() as u16).to_be_bytes(), piece].concat();
        let mut sent: Vec<u8> = pieces(&hello(site, is_old)[RECORD_HEADER_BYTES..], &records).into_iter().flat_map(record).collect();
        // A client with early data does not wait for an answer.
        sent.extend(b"\x14\x03\x03\0\x01\x01\x17\x03\x03\0\x02hi");
        let (passed, outcome) = upload(443, &pieces(&sent, &reads));
        if site.contains("other") {
            prop_assert!(passed.is_empty() && matches!(outcome, Err(Fault::Refused(it)) if it.target == format!("{site}:443")), "passed");
        } else {
            prop_assert!(passed == sent && outcome.is_ok());
        }
    }

    #[test]
    fn a_damaged_greeting_passes_whole_or_not_at_all(changes in prop::collection::vec((1..150_usize, any::<u8>()), 1..4), reads in cuts()) {
        let mut sent = hello("a.test", true);
        let length = sent.len();
        changes.into_iter().for_each(|(at, byte)| sent[at.min(length - 1)] = byte);
        let (passed, outcome) = upload(443, &pieces(&sent, &reads));
        prop_assert_eq!(passed, if outcome.is_ok() { sent } else { Vec::new() });
    }

    #[test]
    fn requests_pass_until_one_is_for_another_site(wanted in prop::collection::vec((site(), 0..4_u8), 1..4), reads in cuts()) {
        let requests = Vec::from_iter(wanted.iter().map(|(site, framing)| request(site, *framing)));
        let granted = wanted.iter().take_while(|(site, _)| !site.contains("other")).count();
        let (passed, outcome) = upload(HTTP_PORT, &pieces(requests.concat().as_bytes(), &reads));
        prop_assert_eq!(String::from_utf8(passed).unwrap(), requests[..granted].concat());
        prop_assert_eq!(matches!(outcome, Err(Fault::Refused(_))), granted < wanted.len());
    }
}
