//! Makes a failing input as small as it can be while it still fails in the same way.

use std::collections::HashSet;
use std::time::Instant;

use serde_json::Value;
use skillcell_contract::text::pointer_step;
use skillcell_contract::{Contract, Result};

const MAX_TRIES: usize = 2000;

/// Paths stay as they are, since they name files.
pub(super) fn shrink(
    contract: &Contract,
    mut input: Value,
    until: Instant,
    mut fails: impl FnMut(&Value) -> Result<bool>,
) -> Result<Value> {
    let mut tried = HashSet::new();
    'smaller: loop {
        let paths = contract.input_schema.admit(&mut input.clone()).unwrap_or_default();
        let (current, mut pending) = (input.clone(), vec![String::new()]);
        while let Some(pointer) = pending.pop() {
            let value = current
                .pointer(&pointer)
                .filter(|_| paths.iter().all(|path| path.pointer != pointer))
                .unwrap_or(&Value::Null);
            for simpler in simpler(value) {
                let candidate = super::mutate::replaced(&input, &pointer, simpler);
                if tried.len() >= MAX_TRIES || Instant::now() > until {
                    break 'smaller;
                }
                if tried.insert(candidate.to_string()) && fails(&candidate)? {
                    input = candidate;
                    continue 'smaller;
                }
            }
            pending
                .extend(value.as_object().into_iter().flatten().map(|(key, _)| pointer.clone() + &pointer_step(key)));
            pending.extend((0..value.as_array().map_or(0, Vec::len)).map(|index| format!("{pointer}/{index}")));
        }
        break;
    }
    Ok(input)
}

/// The boldest come first.
fn simpler(value: &Value) -> Box<dyn Iterator<Item = Value> + '_> {
    match value {
        Value::Object(members) => Box::new(members.keys().map(|gone| {
            members.iter().filter(|(key, _)| *key != gone).map(|(key, member)| (key.clone(), member.clone())).collect()
        })),
        Value::Array(items) => Box::new(shorter(items.clone()).map(Value::from)),
        Value::String(text) => {
            let characters: Vec<char> = text.chars().collect();
            let plain = (!characters.iter().all(|c| *c == 'a')).then(|| vec!['a'; characters.len()]);
            Box::new(plain.into_iter().chain(shorter(characters)).map(|text| String::from_iter(text).into()))
        }
        Value::Number(number) => match number.as_i64() {
            Some(whole) => {
                let steps = std::iter::successors(Some(whole), |step| Some(step / 2)).take_while(|step| *step != 0);
                Box::new(steps.map(move |step| (whole - step).into()))
            }
            None => Box::new([0, number.as_f64().unwrap_or(0.0) as i64].into_iter().map(Value::from)),
        },
        Value::Bool(true) => Box::new([false.into()].into_iter()),
        Value::Bool(false) | Value::Null => Box::new(std::iter::empty()),
    }
}

/// Without all of it, each half, each quarter and so on. Only the first few of each size, so a long one ends soon.
fn shorter<T: Clone + 'static>(items: Vec<T>) -> impl Iterator<Item = Vec<T>> {
    let length = items.len();
    let sizes = std::iter::successors(Some(length), |size| Some(size / 2)).take_while(|size| *size > 0);
    let cuts = sizes
        .flat_map(move |size| (0..length).step_by(size).take(16).map(move |start| (start, length.min(start + size))));
    cuts.map(move |(start, end)| [&items[..start], &items[end..]].concat())
}
