//! Finds entries among the lines of block-style YAML, for edits that leave the rest as it was typed.
//!
//! It knows only indentation, so read an edit back before saving it.

use std::ops::Range;

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

pub fn has_content(line: &str) -> bool {
    line.trim_start().chars().next().is_some_and(|first| first != '#')
}

/// The indentation of the entries on these lines.
pub fn depth_of(lines: &[impl AsRef<str>]) -> usize {
    lines.iter().map(AsRef::as_ref).find(|line| has_content(line)).map_or(2, indent)
}

/// The lines of the entry `key` that is indented by `depth` and starts `within` those.
pub fn entry(lines: &[impl AsRef<str>], mut within: Range<usize>, depth: usize, key: &str) -> Option<Range<usize>> {
    let line = |at: usize| lines[at].as_ref();
    let name = |at| line(at).split_once(':').map(|(name, _)| name.trim().trim_matches(['"', '\'']));
    let start = within.find(|at| indent(line(*at)) == depth && name(*at) == Some(key))?;
    let later = (start + 1..lines.len()).filter(|at| has_content(line(*at)));
    let inside = later.take_while(|at| indent(line(*at)) > depth || line(*at).trim_start().starts_with('}'));
    Some(start..inside.last().unwrap_or(start) + 1)
}
