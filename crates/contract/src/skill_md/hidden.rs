//! Characters that a model reads and a person does not see.

use crate::text;

const TAGS: std::ops::RangeInclusive<char> = '\u{e0000}'..='\u{e007f}';
const MOST_LINES: usize = 5;

fn is_selector(c: char) -> bool {
    matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' | '\u{180b}'..='\u{180f}')
}

/// Emoji and many scripts need one of these at a time.
fn is_joiner_or_mark(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{61c}' | '\u{34f}')
}

fn is_unseen(c: char) -> bool {
    is_selector(c)
        || is_joiner_or_mark(c)
        || TAGS.contains(&c)
        || c.is_control() && !matches!(c, '\t' | '\r' | '\u{c}')
        || matches!(
            c,
            '\u{ad}'
                | '\u{115f}'
                | '\u{1160}'
                | '\u{17b4}'
                | '\u{17b5}'
                | '\u{200b}'
                | '\u{3164}'
                | '\u{feff}'
                | '\u{ffa0}'
        )
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fff9}'..='\u{fffb}' | '\u{1d173}'..='\u{1d17a}')
}

fn spelt_by_tags(run: &[char]) -> String {
    let plain = run.iter().filter(|c| TAGS.contains(*c)).filter_map(|c| char::from_u32(*c as u32 - 0xe0000));
    plain.filter(|c| !c.is_control()).collect()
}

/// Whether a run of unseen characters is how ordinary text is written.
fn is_ordinary(before: Option<char>, run: &[char], after: Option<char>) -> bool {
    let is_beside_other_script = [before, after].into_iter().flatten().any(|c| !c.is_ascii());
    match run {
        [one] if is_selector(*one) || is_joiner_or_mark(*one) => is_beside_other_script,
        ['\u{fe0f}', '\u{200d}'] => is_beside_other_script,
        // The only flags that are spelt with tags.
        [.., '\u{e007f}'] if before == Some('\u{1f3f4}') && run.len() == 6 => {
            ["gbeng", "gbsct", "gbwls"].contains(&spelt_by_tags(run).as_str())
        }
        _ => false,
    }
}

/// Code and data have uses for the others, but not for those that spell a message or reorder what is shown.
fn is_deceptive(c: char) -> bool {
    TAGS.contains(&c) || matches!(c, '\u{202d}' | '\u{202e}' | '\u{2066}'..='\u{2068}' | '\u{e0100}'..='\u{e01ef}')
}

/// Describes the first few lines that have some, and counts the rest.
pub fn hidden_characters(text: &str, is_prose: bool) -> Vec<String> {
    let is_suspect =
        |line: &str| if is_prose { line.contains(is_unseen) } else { !line.is_ascii() && line.contains(is_deceptive) };
    let (mut found, mut more) = (Vec::new(), 0);
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| is_suspect(line)) {
        let characters = Vec::from_iter(line.chars());
        let runs = Vec::from_iter(characters.chunk_by(|a, b| is_unseen(*a) == is_unseen(*b)));
        let mut hidden = Vec::new();
        for (index, run) in runs.iter().enumerate().filter(|(_, run)| is_unseen(run[0])) {
            let before = index.checked_sub(1).and_then(|before| runs[before].last().copied());
            if !is_ordinary(before, run, runs.get(index + 1).map(|after| after[0])) {
                hidden.extend_from_slice(run);
            }
        }
        match (&hidden[..], spelt_by_tags(&hidden)) {
            ([], _) => {}
            _ if found.len() == MOST_LINES => more += 1,
            ([first, rest @ ..], spelt) => {
                let others = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
                let spelt =
                    if spelt.is_empty() { spelt } else { format!(", which spell {:?}", text::shorten(&spelt, 300)) };
                found.push(format!("line {number}: U+{:04X}{others}{spelt}", *first as u32));
            }
        }
    }
    found.extend((more > 0).then(|| format!("{more} more lines")));
    found
}
