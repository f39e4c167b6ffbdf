//! Text of a length, a format or a pattern, with the characters that programs get wrong.

use std::collections::HashMap;

use fastrand::Rng;
use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

const ALPHABETS: [&str; 7] = [
    "abcdefghijklmnopqrstuvwxyz",
    "etaoin shrdlu ETAOIN 0123456789",
    "éßñøİıǆЖλאب日本語e\u{301}",
    "a😀𝒳👩\u{200d}💻\u{202e}\u{feff}\u{a0}",
    " \t\n\r\u{2028}",
    r#"a"'\<>&;|$`%{}[]()*?#=,:/.-"#,
    "a\0\u{1b}\u{7f}",
];
const WORDS: [&str; 12] =
    ["", " ", "0", "-1", "null", "true", "NaN", "__proto__", "{0}%s", "a b", "hello world", "Zoë"];
/// `HOST` stands for one that the skill may reach. Each is valid.
const FORMATS: [(&str, &[&str]); 19] = [
    ("date", &["2024-02-29", "1970-01-01", "9999-12-31", "1900-03-01"]),
    ("date-time", &["2024-02-29T12:30:00Z", "1970-01-01T00:00:00+00:00", "2038-01-19T03:14:08.123-08:00"]),
    ("time", &["12:30:00Z", "00:00:00+00:00", "23:59:59.999-08:00"]),
    ("duration", &["P1D", "PT0S", "P1Y2M3DT4H5M6S"]),
    ("email", &["a@example.com", "first.last+tag@mail.example.org", "o'neil@example.net"]),
    ("idn-email", &["a@example.com", "zoë@example.com"]),
    ("hostname", &["HOST"]),
    ("idn-hostname", &["HOST"]),
    ("ipv4", &["192.0.2.1", "203.0.113.255"]),
    ("ipv6", &["2001:db8::1", "2001:db8:0:0:0:0:0:ffff"]),
    ("uri", &["https://HOST/", "https://HOST/a%20b?q=1&r=%C3%A9#top", "http://HOST"]),
    ("iri", &["https://HOST/", "https://HOST/日本語?q=é"]),
    ("uri-reference", &["https://HOST/", "a/b?c", "#top"]),
    ("iri-reference", &["https://HOST/", "日本語"]),
    ("uri-template", &["https://HOST/{id}", "a"]),
    ("uuid", &["00000000-0000-0000-0000-000000000000", "F81D4FAE-7DEC-11D0-A765-00A0C91E6BF6"]),
    ("regex", &["a", "^[a-z]+$", "(a|b)*"]),
    ("json-pointer", &["", "/a/0", "/a~1b"]),
    ("relative-json-pointer", &["0", "1/a"]),
];

pub(super) fn known_formats() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().map(|(name, _)| *name).chain(["path"])
}

pub(super) fn of_format(format: &str, host: &str, random: &mut Rng) -> Option<String> {
    let format = if format == "url" { "uri" } else { format };
    let (_, samples) = FORMATS.iter().find(|(name, _)| *name == format)?;
    let host = if format.ends_with("hostname") { host.split(':').next().unwrap_or(host) } else { host };
    Some(random.choice(*samples)?.replace("HOST", host))
}

pub(super) fn of_length(length: usize, is_plain: bool, random: &mut Rng) -> String {
    let alphabet: Vec<char> = ALPHABETS[if is_plain { 0 } else { random.usize(..ALPHABETS.len()) }].chars().collect();
    (0..length).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
}

pub(super) fn word(random: &mut Rng) -> String {
    WORDS[random.usize(..WORDS.len())].to_owned()
}

/// Compiled once each. A pattern with a look-around or a back-reference is beyond this.
#[derive(Default)]
pub(super) struct Patterns(HashMap<String, Option<(Hir, Regex)>>);

impl Patterns {
    fn get(&mut self, pattern: &str) -> Option<&(Hir, Regex)> {
        let compile = || {
            // In a schema these are ASCII.
            let pattern = pattern.replace(r"\\", r"\x5c").replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]");
            Some((regex_syntax::parse(&pattern).ok()?, Regex::new(&pattern).ok()?))
        };
        self.0.entry(pattern.to_owned()).or_insert_with(compile).as_ref()
    }

    pub fn matches(&mut self, pattern: &str, text: &str) -> Option<bool> {
        Some(self.get(pattern)?.1.is_match(text))
    }

    /// Each open repetition has about `length` turns.
    pub fn make(&mut self, pattern: &str, length: usize, random: &mut Rng) -> Option<String> {
        let mut text = String::new();
        spell(&self.get(pattern)?.0, length, random, &mut text);
        Some(text)
    }
}

fn spell(pattern: &Hir, length: usize, random: &mut Rng, text: &mut String) {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let has = |c: &char| class.ranges().iter().any(|range| (range.start()..=range.end()).contains(c));
            let usual = of_length(4, false, random).chars().find(has);
            text.extend(
                usual.or_else(|| random.choice(class.ranges()).map(|range| random.char(range.start()..=range.end()))),
            );
        }
        HirKind::Repetition(repetition) => {
            let least = repetition.min as usize;
            let most = repetition.max.map_or(length, |most| length.min(most as usize)).max(least);
            let turns = if random.bool() { most } else { random.usize(least..=most) };
            // Nested repetitions would multiply.
            let inner = if turns > 1 { length.min(3) } else { length };
            (0..turns.min(1 << 16)).for_each(|_| spell(&repetition.sub, inner, random, text));
        }
        HirKind::Capture(capture) => spell(&capture.sub, length, random, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| spell(part, length, random, text)),
        HirKind::Alternation(choices) => spell(&choices[random.usize(..choices.len())], length, random, text),
    }
}
