//! Keeps a skill's text from doing anything as an agent loads it.
//!
//! Claude Code runs the command of an inline code span that follows `!`, and of a fenced block whose language is `!`.
//! It attaches the file that follows `@`. Before all that it fills in placeholders, perhaps with nothing.

const MAX_PATH: usize = 4096;

/// What has come since the last blank.
#[derive(Default)]
struct Token {
    length: usize,
    backticks: usize,
    has_placeholder: bool,
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn is_placeholder(text: &str) -> bool {
    let name = text.strip_prefix('$');
    name.is_some_and(|name| name.starts_with("ARGUMENTS") || name.starts_with(|c: char| c == '{' || c.is_ascii_digit()))
}

/// Whether what follows `@` may be a path out of the workspace, or to a hidden file. Decorators and scopes are not.
fn is_private_path(rest: &str) -> bool {
    let rest = &rest[..rest.floor_char_boundary(MAX_PATH)];
    let quoted = rest.strip_prefix('"').and_then(|rest| rest.split(['"', '\n']).next());
    let path = quoted.or(rest.split(is_blank).next()).unwrap_or_default();
    path.starts_with(['/', '~', '.']) || path.contains("/.") || is_placeholder(path)
}

pub(super) fn inert(text: &str) -> String {
    let (mut safe, mut token) = (String::with_capacity(text.len()), Token::default());
    for (at, c) in text.char_indices() {
        let rest = &text[at + c.len_utf8()..];
        let is_in_word = safe.ends_with(|c: char| c.is_ascii_alphanumeric()) && !token.has_placeholder;
        // Chinese and Japanese have no blanks, so a mention may follow their punctuation.
        let may_start_word = token.length == 0 || token.has_placeholder || !safe.ends_with(|c: char| c.is_ascii());
        match c {
            '!' if safe.ends_with("```") || token.backticks >= 3 && token.has_placeholder => safe += "sh ",
            '!' if token.length == 0 && rest.starts_with('`') => safe += "the output of ",
            '!' if !is_in_word && (rest.starts_with('`') || is_placeholder(rest)) => safe += "! ",
            '@' if may_start_word && is_private_path(rest) => safe += "\\@",
            _ => safe.push(c),
        }
        token = match safe.ends_with(is_blank) {
            true => Token::default(),
            false => Token {
                length: token.length + 1,
                backticks: token.backticks + usize::from(c == '`'),
                has_placeholder: token.has_placeholder || is_placeholder(&text[at..]),
            },
        };
    }
    safe
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn nothing_is_run_or_attached_once_placeholders_are_gone(text in r"(`|```|!|@|\$ARGUMENTS|[ \na/~.é]){0,10}") {
            let loaded = inert(&text).replace("$ARGUMENTS", "");
            let is_active = |word: &str| ["!`", "@/", "@~", "@."].iter().any(|start| word.starts_with(start));
            prop_assert!(!loaded.contains("```!") && !loaded.split(is_blank).any(is_active), "{loaded}");
        }
    }
}
