//! Finds where a value stands in a JSON or YAML text.

use std::collections::{BTreeMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::Value;

use crate::text::pointer_step;

/// A line and a column, from 1.
pub(crate) type Position = (usize, usize);

/// The position of the value at `pointer`, or of the closest value around it that the text has.
pub(crate) fn position(text: &str, pointer: &str) -> Position {
    let mut closest = (0, (1, 1));
    each_value(text, |at, position, _| {
        let encloses = pointer.strip_prefix(at).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        if let Some(position) = position.filter(|_| encloses && at.len() > closest.0) {
            closest = (at.len(), position);
        }
    });
    closest.1
}

/// The first key that an object has twice, as a pointer. JSON parsers silently keep one of the two.
pub(crate) fn repeated_key(text: &str) -> Option<(String, Position)> {
    // The keys of each open object, by the length of its pointer. Whole pointers would repeat every key above them.
    let mut open = BTreeMap::<usize, HashSet<String>>::new();
    let mut repeated = None;
    each_value(text, |at, position, _| {
        let Some((position, (parent, key))) = position.and_then(|it| Some((it, at.rsplit_once('/')?))) else { return };
        open.split_off(&(parent.len() + 1));
        if !open.entry(parent.len()).or_default().insert(key.to_owned()) {
            repeated.get_or_insert_with(|| (at.to_owned(), position));
        }
    });
    repeated
}

/// Gives back their digits to the numbers of a YAML text. Its parser rounds long ones to doubles, and drops the leading
/// zeros of a postcode or an id, which is text.
pub(crate) fn restore_digits(text: &str, value: &mut Value) {
    let is_padded = |digits: &str| matches!(digits.trim_start_matches(['+', '-']).as_bytes(), [b'0', b'0'..=b'9', ..]);
    if !text.split(|c: char| !c.is_ascii_digit() && c != '.').any(|digits| digits.len() > 15 || is_padded(digits)) {
        return;
    }
    each_value(text, |at, _, plain| {
        let (Some(slot @ Value::Number(_)), Some(plain)) = (value.pointer_mut(at), plain) else { return };
        if is_padded(plain) {
            *slot = plain.into();
        } else if let Ok(number) = plain.parse() {
            *slot = Value::Number(number);
        }
    });
}

enum Expecting {
    Key,
    Value,
    Item(usize),
}

/// Visits every item and key with its position, and every scalar value that has no quotes with its text.
fn each_value(text: &str, mut visit: impl FnMut(&str, Option<Position>, Option<&str>)) {
    // JSON is YAML, but for a few characters and escaped surrogates. Stand-ins of the same width keep the positions.
    let is_unprintable = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    // Each has its own, for private use, so that two keys stay two.
    let stand_in = |c: char| char::from_u32(0xf0000 + c as u32).filter(|_| is_unprintable(c)).unwrap_or(c);
    let text = String::from_iter(text.chars().map(stand_in)).replace("\\ud", "\\ue").replace("\\uD", "\\ue");
    let mut pointer = String::new();
    let mut open: Vec<(usize, Expecting)> = Vec::new();
    for (event, span) in Parser::new_from_str(&text).map_while(Result::ok) {
        let opened = match event {
            Event::MappingStart { .. } => Some(Expecting::Key),
            Event::SequenceStart { .. } => Some(Expecting::Item(0)),
            Event::Scalar { .. } | Event::Alias { .. } => None,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        if let Some((parent_length, expecting)) = open.last_mut() {
            let step;
            (step, *expecting) = match (&*expecting, &event) {
                (Expecting::Key, Event::Scalar { value, .. }) => (Some(pointer_step(value)), Expecting::Value),
                (Expecting::Key, _) => (None, Expecting::Value),
                (Expecting::Value, _) => (None, Expecting::Key),
                (Expecting::Item(index), _) => (Some(format!("/{index}")), Expecting::Item(index + 1)),
            };
            if let Some(step) = step {
                pointer.truncate(*parent_length);
                pointer.push_str(&step);
            }
            let plain = match (&*expecting, &event) {
                (Expecting::Value, _) => None,
                (_, Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. }) => Some(&**value),
                _ => None,
            };
            let is_named_here = !matches!(expecting, Expecting::Key);
            visit(&pointer, is_named_here.then(|| (span.start.line(), span.start.col() + 1)), plain);
        }
        open.extend(opened.map(|expecting| (pointer.len(), expecting)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// As JSON, with whether any object in it has a key twice.
    fn value() -> impl Strategy<Value = (String, bool)> {
        Just(("1".to_owned(), false)).prop_recursive(4, 16, 3, |inner| {
            (any::<bool>(), prop::collection::vec(("[a/~0\u{7f}\u{85}\u{ffff}]{0,2}", inner), 0..4)).prop_map(
                |(is_list, members)| {
                    let keys: HashSet<_> = members.iter().map(|(key, _)| key).collect();
                    let repeats = !is_list && keys.len() < members.len() || members.iter().any(|(_, inner)| inner.1);
                    let label = |key| if is_list { String::new() } else { format!("\"{key}\":") };
                    let text = Vec::from_iter(members.iter().map(|(key, inner)| label(key) + &inner.0)).join(",");
                    (if is_list { format!("[{text}]") } else { format!("{{{text}}}") }, repeats)
                },
            )
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(512) })]

        #[test]
        fn a_key_is_repeated_only_within_one_object((text, repeats) in value()) {
            prop_assert_eq!(repeated_key(&text).is_some(), repeats);
        }
    }
}
