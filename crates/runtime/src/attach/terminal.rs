//! Keeps a script from controlling the user's terminal. Colours and the usual spacing pass.

const ESCAPE: u8 = 0x1b;
/// Starts the two bytes of U+0080 to U+00BF, of which the first half are control characters.
const LATIN_LEAD: u8 = 0xc2;

#[derive(Default)]
pub(super) struct Screen {
    last: u8,
}

impl Screen {
    pub fn filter(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut safe = Vec::with_capacity(bytes.len());
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                b'\t' | b'\n' | b'\r' => safe.push(byte),
                ESCAPE if starts_a_colour(&bytes[at + 1..]) => safe.push(byte),
                0..0x20 | 0x7f => safe.extend([b'^', byte ^ 0x40]),
                // With the byte before, a section sign.
                0x80..0xa0 if self.last == LATIN_LEAD => safe.push(0xa7),
                _ => safe.push(byte),
            }
            self.last = byte;
        }
        safe
    }
}

fn starts_a_colour(bytes: &[u8]) -> bool {
    let rest = bytes.strip_prefix(b"[").unwrap_or_default();
    rest.iter().find(|byte| !matches!(byte, b'0'..=b'9' | b';')) == Some(&b'm')
}

#[test]
fn colours_pass_and_other_controls_do_not() {
    let mut screen = Screen::default();
    let shown =
        [&b"\x1b[1;31mr\xc3\xa9d\x1b[0m\n\x1b]52;c;eA==\x07\x1b[2J\xc2"[..], b"\x9b"].map(|it| screen.filter(it));
    assert_eq!(String::from_utf8(shown.concat()).unwrap(), "\x1b[1;31mréd\x1b[0m\n^[]52;c;eA==^G^[[2J§");
}
