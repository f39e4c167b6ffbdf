//! Reads an expression.

use std::cmp::Ordering::{Greater, Less};

use serde_json::Value;

use super::expression::Expression::{self, Literal, Not, Pair, Read};
use super::expression::Operator::{self, And, Equal, Or, Order, Otherwise};
use crate::text;

/// Bounds the recursion, here and wherever an expression is walked.
const MAX_TERMS: usize = 64;
/// From the loosest to the tightest. `not` binds like the comparisons' level.
const LEVELS: [&[(&str, Operator)]; 4] = [
    &[("or", Or), ("||", Or)],
    &[("and", And), ("&&", And)],
    &[
        ("==", Equal(true)),
        ("!=", Equal(false)),
        ("<=", Order(Less, true)),
        (">=", Order(Greater, true)),
        ("<", Order(Less, false)),
        (">", Order(Greater, false)),
    ],
    &[("??", Otherwise)],
];
const COMPARISONS: usize = 2;

pub(super) fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

/// The expression that `text` starts with, and what follows `end`. An empty `end` is the end of the text.
pub(super) fn expression<'t>(text: &'t str, end: &str) -> Result<(Expression, &'t str), String> {
    let mut parser = Parser { rest: text, terms: 0 };
    let expression = parser.level(0)?;
    match parser.takes(end) && (!end.is_empty() || parser.rest.is_empty()) {
        true => Ok((expression, parser.rest)),
        false if end.is_empty() => Err(parser.expected("an operator such as `==`")),
        false => Err(parser.expected(&format!("`{end}`"))),
    }
}

struct Parser<'t> {
    rest: &'t str,
    terms: usize,
}

impl<'t> Parser<'t> {
    fn takes(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let is_cut_short = |rest: &&str| token.ends_with(char::is_alphabetic) && rest.starts_with(is_name_character);
        self.rest.strip_prefix(token).filter(|rest| !is_cut_short(rest)).inspect(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn expected(&self, what: &str) -> String {
        match self.rest {
            "" => format!("expected {what} at its end"),
            rest => format!("expected {what} at `{}`", text::shorten(rest, 30)),
        }
    }

    fn count(&mut self) -> Result<(), String> {
        self.terms += 1;
        if self.terms > MAX_TERMS { Err(format!("it has more than {MAX_TERMS} terms")) } else { Ok(()) }
    }

    fn level(&mut self, level: usize) -> Result<Expression, String> {
        let Some(operators) = LEVELS.get(level) else { return self.term() };
        if level == COMPARISONS && (self.takes("not") || self.takes("!")) {
            self.count()?;
            return Ok(Not(self.level(level)?.into()));
        }
        let mut left = self.level(level + 1)?;
        while let Some((_, operator)) = operators.iter().find(|(token, _)| self.takes(token)) {
            left = Pair(*operator, [left, self.level(level + 1)?].into());
            // `1 < .n < 5` would compare a truth with 5.
            if level == COMPARISONS {
                break;
            }
        }
        Ok(left)
    }

    fn term(&mut self) -> Result<Expression, String> {
        self.count()?;
        if self.takes("(") {
            let inner = self.level(0)?;
            return if self.takes(")") { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if self.takes(".") { self.keys().map(Read) } else { self.literal().map(Literal) }
    }

    fn keys(&mut self) -> Result<Vec<String>, String> {
        let mut keys = Vec::from_iter(Some(self.take_while(is_name_character).to_owned()).filter(|it| !it.is_empty()));
        loop {
            if self.rest.starts_with('[') && self.takes("[") {
                keys.push(match self.literal()? {
                    Value::String(key) => key,
                    Value::Number(index) if index.is_u64() => index.to_string(),
                    other => return Err(format!("{other} is neither a key nor a place in a list")),
                });
                if !self.takes("]") {
                    return Err(self.expected("`]`"));
                }
            } else if !keys.is_empty() && self.rest.starts_with('.') && self.takes(".") {
                match self.take_while(is_name_character) {
                    "" => return Err(self.expected("a field's name")),
                    key => keys.push(key.to_owned()),
                }
            } else {
                return Ok(keys);
            }
        }
    }

    fn literal(&mut self) -> Result<Value, String> {
        if self.takes("'") {
            let text = self.take_while(|c| c != '\'');
            return if self.takes("'") { Ok(text.into()) } else { Err(self.expected("a closing `'`")) };
        }
        let start = self.rest;
        let value = if start.starts_with(['"', '[', '{']) {
            let mut values = serde_json::Deserializer::from_str(start).into_iter();
            values.next().and_then(Result::ok).inspect(|_| self.rest = &start[values.byte_offset()..])
        } else {
            serde_json::from_str(self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))).ok()
        };
        value.ok_or_else(|| {
            self.rest = start;
            self.expected("a reference that starts with `.`, a number, or text in quotes")
        })
    }
}
