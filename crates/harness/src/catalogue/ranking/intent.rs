//! From what someone wants done to the skills that could do it, or to the answer that none does.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillcell_contract::{Error, ErrorCode, Result, Schema};

use super::words::MAX_TEXT_BYTES;
use super::{Found, rounded};
use crate::Catalogue;

/// Less is what one telling word of five scores.
const LEAST_CONFIDENCE: f64 = 1.0 / 3.0;
/// How many schemas an action's arguments are tried on, at least.
const TRIED: usize = 20;
const MAX_LIMIT: usize = 100;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with `text`, or with `action` and `arguments`")]
pub struct Intent {
    #[serde(alias = "query", alias = "intent")]
    pub text: String,
    pub action: String,
    #[serde(alias = "args", alias = "input", alias = "parameters")]
    pub arguments: Option<Map<String, Value>>,
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Suggestions {
    /// The best skill's name. `None` if none fits.
    #[serde(rename = "match")]
    pub best: Option<String>,
    pub confidence: f64,
    /// The best first. Empty if none fits.
    pub skills: Vec<Found>,
    /// If none fits, those that come closest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nearest: Vec<Found>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fit {
    /// Whether the skill takes them as they are.
    pub valid: bool,
    /// The required fields that they lack.
    pub missing: Vec<String>,
    /// Those that its schema does not name.
    pub unknown: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Catalogue {
    pub fn suggest(&self, intent: &Intent, scopes: Option<&[String]>) -> Result<Suggestions> {
        let (request, limit) = (format!("{} {}", intent.action, intent.text), intent.limit.unwrap_or(5));
        let invalid = |message: String| Err(Error::new(ErrorCode::InvalidInput, message));
        if request.trim().is_empty() {
            return invalid("an intent needs `text`, or an `action`".into());
        }
        if request.trim().len() > MAX_TEXT_BYTES {
            return invalid(format!("the text is longer than the limit of {} KiB", MAX_TEXT_BYTES >> 10));
        }
        if !(1..=MAX_LIMIT).contains(&limit) {
            return invalid(format!("`limit` is from 1 to {MAX_LIMIT}"));
        }
        let mut skills = self.find(&request, scopes, limit.max(TRIED));
        if let Some(arguments) = &intent.arguments {
            for found in &mut skills {
                if let Ok(skill) = self.get_for(&found.name, scopes) {
                    found.try_arguments(arguments, &skill.input_schema);
                }
            }
            skills.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        }
        let confidence = skills.first().map_or(0.0, |best| best.confidence);
        skills.truncate(limit);
        let nearest = if confidence < LEAST_CONFIDENCE { std::mem::take(&mut skills) } else { Vec::new() };
        Ok(Suggestions { best: skills.first().map(|best| best.name.clone()), confidence, skills, nearest })
    }
}

impl Found {
    /// Arguments that a schema names and takes speak for a skill, and those that it refuses against it.
    fn try_arguments(&mut self, arguments: &Map<String, Value>, schema: &Schema) {
        let (fields, mut input) = (schema.fields(), arguments.clone().into());
        schema.unquote(&mut input);
        let error = schema.admit(&mut input).err();
        let absent = fields.iter().filter(|field| field.required && !arguments.contains_key(&field.name));
        let missing: Vec<String> = absent.map(|field| field.name.clone()).collect();
        let unknown = arguments.keys().filter(|name| fields.iter().all(|field| field.name != **name));
        let named = 1.0 - unknown.clone().count() as f64 / arguments.len().max(1) as f64;
        let mut details = error.iter().filter_map(|error| error.details.as_ref()?.as_array()).flatten();
        self.confidence = rounded(match &error {
            None if arguments.is_empty() => self.confidence,
            None if named > 0.0 => self.confidence + (1.0 - self.confidence) * named * self.confidence,
            _ if named > 0.0 && details.all(|detail| detail["keyword"] == "required") => self.confidence * 0.9,
            _ => self.confidence * 0.5,
        });
        let unknown = unknown.take(MAX_LIMIT).cloned().collect();
        self.arguments = Some(Fit { valid: error.is_none(), missing, unknown, problem: error.map(|it| it.message) });
    }
}
