//! Splits a line as a shell would, but for two things that people paste and a shell would mangle: JSON, and Windows paths.

use serde::de::IgnoredAny;
use skillcell_contract::flags::Word;
use skillcell_contract::{Error, Result, text};

use super::{invalid, windows};

const MAX_BYTES: usize = 1 << 20;

pub(super) fn split(line: &str) -> Result<Vec<Word>> {
    if line.len() > MAX_BYTES {
        let message = format!("the command is longer than the limit of {} MiB", MAX_BYTES >> 20);
        return Err(invalid(message).with_hint("Pass long text as `$stdin`."));
    }
    let (mut words, mut rest) = (Vec::new(), skip_gap(line));
    while !rest.is_empty() {
        let word;
        (word, rest) = read_word(line, rest)?;
        words.push(word);
        rest = skip_gap(rest);
    }
    Ok(words)
}

/// White space, and the backslashes that continue a line.
fn skip_gap(text: &str) -> &str {
    let mut rest = text.trim_start();
    while let Some(next) = rest.strip_prefix("\\\n").or(rest.strip_prefix("\\\r\n")) {
        rest = next.trim_start();
    }
    rest
}

fn read_word<'l>(line: &str, start: &'l str) -> Result<(Word, &'l str)> {
    // What follows `--name=` or `name=` is read like a word of its own.
    let name =
        start.find(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').filter(|at| start[*at..].starts_with('='));
    let (name, value) = start.split_at(name.map_or(0, |at| at + 1));
    let mut word = Word::bare(name);
    if starts_as_json(value) {
        let mut values = serde_json::Deserializer::from_str(value).into_iter::<IgnoredAny>();
        values.next().transpose().map_err(|error| broken_json(value, &error))?;
        let (json, rest) = value.split_at(values.byte_offset());
        if rest.starts_with(|c: char| !c.is_whitespace()) {
            return Err(broken_json(
                value,
                &serde_json::from_str::<IgnoredAny>(value).expect_err("something follows it"),
            ));
        }
        word.text += json;
        return Ok((word, rest));
    }
    let has_escapes = !windows::is_path(value.trim_start_matches('"'));
    let (mut characters, mut open) = (value.char_indices().peekable(), None);
    while let Some((at, c)) = characters.next() {
        let escapes = |next: &(usize, char)| open.is_none() || "\"\\$`\n".contains(next.1);
        let is_special = match (c, open) {
            (_, Some((_, quote))) if c == quote => open.take().is_some(),
            ('\'' | '"', None) => open.replace((at, c)).is_none(),
            (_, None) if c.is_whitespace() => return Ok((word, &value[at..])),
            ('\\', None | Some((_, '"'))) if has_escapes && let Some((_, next)) = characters.next_if(escapes) => {
                if next == '\n' {
                    continue;
                }
                word.quoted_from = word.quoted_from.min(word.text.len());
                word.text.push(next);
                true
            }
            _ => false,
        };
        match is_special {
            true => word.quoted_from = word.quoted_from.min(word.text.len()),
            false => word.text.push(c),
        }
    }
    open.map_or(Ok((word, "")), |(at, quote)| {
        let column = line[..line.len() - value.len() + at].chars().count() + 1;
        Err(invalid(format!("the {quote} at column {column} is never closed"))
            .with_hint("Put text that has a quote in it between quotes of the other kind."))
    })
}

/// `{name}` and `[draft]` are words, while `{name: 1}` is JSON with a mistake in it.
pub(super) fn starts_as_json(text: &str) -> bool {
    let inside = text.get(1..).unwrap_or_default().trim_start();
    let after_name = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    match text.as_bytes().first() {
        Some(b'{') => inside.starts_with(['"', '\'', '}']) || after_name.starts_with(':'),
        Some(b'[') => {
            inside.starts_with(['"', '{', '['])
                || inside.starts_with(char::is_numeric) && after_name.starts_with([',', '.'])
        }
        _ => false,
    }
}

/// Quotes the place, since a column counted from the start of the JSON is hard to find in a command.
pub(super) fn broken_json(json: &str, error: &serde_json::Error) -> Error {
    let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let at = line.floor_char_boundary(if error.is_eof() { line.len() } else { error.column().saturating_sub(1) });
    let (before, after) = (&line[line.ceil_char_boundary(at.saturating_sub(30))..at], text::shorten(&line[at..], 15));
    invalid(format!("the JSON breaks at ▶ in `{before}▶{after}`: {error}"))
        .with_hint("JSON takes double quotes around keys and text, and no trailing commas.")
        .with_details(serde_json::json!({ "line": error.line(), "column": error.column() }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn texts(line: &str) -> Vec<String> {
        split(line).unwrap().into_iter().map(|word| word.text).collect()
    }

    #[test]
    fn json_and_windows_paths_stay_as_they_were_typed() {
        assert_eq!(
            texts(r#"/a {"b": ["c d", 1]} --e=[1, 2] [x] {y}"#)[1..],
            [r#"{"b": ["c d", 1]}"#, "--e=[1, 2]", "[x]", "{y}"]
        );
        assert_eq!(
            texts(r#"C:\new\a.txt --to="D:\My Files\" \\wsl$\U\a a\ b"#),
            [r"C:\new\a.txt", r"--to=D:\My Files\", r"\\wsl$\U\a", "a b"]
        );
    }

    #[test]
    fn a_continued_line_adds_no_word() {
        assert_eq!(texts("/a b \\\n  --c=[1, 2] \\\r\n\td\\\ne \\\n"), ["/a", "b", "--c=[1, 2]", "de"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn other_words_are_split_as_a_shell_splits_them(line in r#"[ab= '"\\$é]{0,12}[ab]"#) {
            let ours = split(&line).ok().map(|words| words.into_iter().map(|word| word.text).collect::<Vec<_>>());
            prop_assert_eq!(ours, shlex::split(&line));
        }

        #[test]
        fn any_line_is_split_or_refused(line in r#"[a=: \n{}\[\],1'"\\é]{0,20}"#) {
            prop_assert!(split(&line).map_or_else(|error| error.hint.is_some(), |words| words.len() <= line.len()));
        }
    }
}
