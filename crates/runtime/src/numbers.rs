//! Carries numbers through a handler, whose language would round them to doubles.

use std::collections::HashMap;

use serde_json::{Number, Value};
use skillcell_contract::{Error, ErrorCode, Result, text};

/// Any decimal of this many digits survives a double.
const SAFE_DIGITS: usize = 15;
const DOUBLE_DIGITS: usize = 17;
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

fn is_integer(number: &Number) -> bool {
    !number.as_str().contains(['.', 'e', 'E'])
}

/// The integers that Node must take as `BigInt`s: pairs of a key, and either the digits there or more such pairs.
pub(crate) fn big_integers(value: &Value) -> Vec<Value> {
    let is_small = |number: &Number| number.as_i64().is_some_and(|number| number.unsigned_abs() <= MAX_SAFE_INTEGER);
    let inside = |child: &Value| match child {
        Value::Number(number) => (is_integer(number) && !is_small(number)).then(|| number.as_str().into()),
        _ => Some(big_integers(child)).filter(|pairs| !pairs.is_empty()).map(Value::Array),
    };
    let pair = |found, key: Value| Value::Array(vec![key, found]);
    match value {
        Value::Array(items) => {
            items.iter().zip(0..).filter_map(|(it, at)| Some(pair(inside(it)?, at.into()))).collect()
        }
        Value::Object(members) => {
            members.iter().filter_map(|(key, it)| Some(pair(inside(it)?, key.as_str().into()))).collect()
        }
        _ => Vec::new(),
    }
}

/// Refuses a decimal that would reach a handler as infinity.
pub(crate) fn check_range(input: &Value) -> Result<()> {
    let mut too_large = None;
    each_number(input, &mut |number| {
        if !is_integer(number) && bits(number).is_none() {
            too_large = Some(number);
        }
    });
    too_large.map_or(Ok(()), |number| {
        let message = format!(
            "{} is too large for a handler, which takes decimals as doubles",
            text::shorten(number.as_str(), 80)
        );
        Err(Error::new(ErrorCode::InvalidInput, message))
    })
}

/// Gives back its digits to each long decimal that went into a handler and came out as the nearest double.
pub(crate) fn restore_decimals(input: &Value, result: &mut Value) {
    let mut long = HashMap::new();
    each_number(input, &mut |number| {
        if let Some(bits) = bits(number).filter(|_| is_long_decimal(number)) {
            // Where two different inputs are the same double, there is no telling which came out.
            long.entry(bits).or_insert(Some(number)).take_if(|original| *original != number);
        }
    });
    if !long.is_empty() {
        restore(result, input, &long);
    }
}

/// `twin` is what the input has in the same place.
fn restore(value: &mut Value, twin: &Value, long: &HashMap<u64, Option<&Number>>) {
    match value {
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| restore(item, &twin[index], long)),
        Value::Object(members) => members.iter_mut().for_each(|(name, member)| restore(member, &twin[name], long)),
        // Only what a double prints as: a longer number is the handler's own, and a whole one may be rounded.
        Value::Number(number) if !is_integer(number) && significant_digits(number) <= DOUBLE_DIGITS => {
            let in_place = twin.as_number().filter(|twin| is_long_decimal(twin) && bits(twin) == bits(number));
            // Elsewhere, a short number such as 0.1 may be a constant that the input only happens to round to.
            let is_distinctive = is_long_decimal(number);
            if let Some(original) = in_place.or_else(|| *long.get(&bits(number).filter(|_| is_distinctive)?)?) {
                *number = original.clone();
            }
        }
        _ => {}
    }
}

fn is_long_decimal(number: &Number) -> bool {
    !is_integer(number) && significant_digits(number) > SAFE_DIGITS
}

fn significant_digits(number: &Number) -> usize {
    let mantissa = number.as_str().split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}

fn bits(number: &Number) -> Option<u64> {
    number.as_f64().map(f64::to_bits)
}

fn each_number<'a>(value: &'a Value, visit: &mut impl FnMut(&'a Number)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_number(item, visit)),
        Value::Object(members) => members.values().for_each(|member| each_number(member, visit)),
        Value::Number(number) => visit(number),
        _ => {}
    }
}

#[test]
fn a_key_is_not_repeated_for_each_big_integer_below_it() {
    use serde_json::json;
    let found = big_integers(&json!({ "ids": [u64::MAX, 1, i64::MIN], "other": [{ "n": 1.5 }] }));
    assert_eq!(found, [json!(["ids", [[0, u64::MAX.to_string()], [2, i64::MIN.to_string()]]])]);
}
