//! Numbers within a schema's bounds, most of them at an edge.

use fastrand::Rng;
use serde_json::Value;

use super::generate::{Part, Style};

/// Beyond this a Node handler gets a `BigInt`, which its author must ask for by a larger bound.
const SAFE: i128 = (1 << 53) - 1;

/// Each with whether it is exclusive.
fn bounds<'a>(parts: &[Part<'a>], inclusive: &'a str, exclusive: &'a str) -> Vec<(&'a serde_json::Number, bool)> {
    let of = |part: &Part<'a>| {
        let (schema, is_exclusive) = (part.schema, part.schema[exclusive] == true);
        schema[inclusive]
            .as_number()
            .map(|bound| (bound, is_exclusive))
            .into_iter()
            .chain(schema[exclusive].as_number().map(|bound| (bound, true)))
    };
    parts.iter().flat_map(of).collect()
}

fn step(parts: &[Part<'_>]) -> Option<f64> {
    parts.iter().filter_map(|part| part.schema["multipleOf"].as_f64()).reduce(f64::max)
}

pub(super) fn integer(parts: &[Part<'_>], style: Style, random: &mut Rng) -> Value {
    let whole = |(bound, is_exclusive): (&serde_json::Number, bool), inward: i128| {
        let real = bound.as_f64().unwrap_or(0.0);
        let rounded = bound.as_str().parse().unwrap_or((if inward > 0 { real.ceil() } else { real.floor() }) as i128);
        rounded.clamp(-(1 << 100), 1 << 100) + if is_exclusive && real.fract() == 0.0 { inward } else { 0 }
    };
    let least = bounds(parts, "minimum", "exclusiveMinimum").into_iter().map(|bound| whole(bound, 1)).max();
    let most = bounds(parts, "maximum", "exclusiveMaximum").into_iter().map(|bound| whole(bound, -1)).min();
    let (low, high) = (least.unwrap_or(most.unwrap_or(0).min(0) - SAFE), most.unwrap_or(SAFE.max(least.unwrap_or(0))));
    let high = high.max(low);
    let value = match (style, random.u8(..10)) {
        (Style::Least, _) => least.unwrap_or(0),
        (Style::Most, _) => most.unwrap_or(100),
        (_, 0) => low,
        (_, 1) => high,
        (_, 2) => random.i128(low..=high),
        (_, 3) => [low + 1, high - 1, 1 << 31, -(1 << 31) - 1][random.usize(..4)],
        (_, 4 | 5) => random.i128(-1..=2),
        _ => random.i128(low.max(-100).min(high)..=(low.max(0) + 100).min(high)),
    };
    let (value, step) = (value.clamp(low, high), step(parts).map_or(1, |step| (step as i128).max(1)));
    let below = value - value.rem_euclid(step);
    number(&(if below < low { below + step } else { below }).to_string())
}

pub(super) fn decimal(parts: &[Part<'_>], style: Style, random: &mut Rng) -> Value {
    // Far enough from a double's end that sums and products stay finite.
    const LARGE: f64 = 1e15;
    let real = |(bound, is_exclusive): (&serde_json::Number, bool), inward: f64| {
        let bound = bound.as_f64().unwrap_or(0.0);
        if is_exclusive { bound + inward * (bound.abs() * 1e-12).max(1e-9) } else { bound }
    };
    let least = bounds(parts, "minimum", "exclusiveMinimum").into_iter().map(|bound| real(bound, 1.0)).reduce(f64::max);
    let most = bounds(parts, "maximum", "exclusiveMaximum").into_iter().map(|bound| real(bound, -1.0)).reduce(f64::min);
    let low = least.unwrap_or(most.unwrap_or(0.0).min(0.0) - LARGE);
    let high = most.unwrap_or(low.max(0.0) + LARGE).max(low);
    let value = match (style, random.u8(..10)) {
        (Style::Least, _) => least.unwrap_or(0.0),
        (Style::Most, _) => most.unwrap_or(100.5),
        (_, 0) => low,
        (_, 1) => high,
        (_, 2 | 3) => low + (high - low) * random.f64(),
        (_, 4 | 5) => [0.0, 0.1, -0.5, 1e-9, 1.0, -1.0][random.usize(..6)],
        _ => f64::from(random.i32(-10_000..10_000)) / 100.0,
    };
    let value = if value.is_nan() { low } else { value.clamp(low, high) };
    number(&match step(parts) {
        Some(step) => {
            let below = (value / step).floor() * step;
            let digits = step.to_string().split_once('.').map_or(0, |(_, digits)| digits.len());
            format!("{:.digits$}", if below < low { below + step } else { below })
        }
        None => value.to_string(),
    })
}

fn number(text: &str) -> Value {
    serde_json::from_str(if text == "-0" { "0" } else { text }).unwrap_or_else(|_| 0.into())
}
