//! The one ranker behind `search`, `/v1/intent` and MCP's search tool: BM25 over what a skill says of itself.

mod intent;
mod profile;
mod saved;
mod words;

use bm25::{Embedding, Scorer, TokenEmbedding};
use serde::Serialize;

pub use intent::{Fit, Intent, Suggestions};
pub(super) use profile::Profile;
use words::Terms;

use super::Catalogue;
use crate::Call;

/// A deprecated skill comes after its replacement, which is usually described in the same words.
const DEPRECATED_WEIGHT: f32 = 0.8;

#[derive(Clone, Debug, Serialize)]
pub struct Found {
    pub name: String,
    pub version: String,
    pub description: String,
    /// From 0 to 1. It is 1 only for a skill's exact name.
    pub confidence: f64,
    /// How an action's arguments suit its input schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Fit>,
}

impl Catalogue {
    /// The best matches for `query`, among the skills that a caller with these scopes may call.
    pub fn find(&self, query: &str, scopes: Option<&[String]>, limit: usize) -> Vec<Found> {
        let profiles = self.profiles().iter().zip(&self.listings);
        let allowed = profiles.filter(|(_, listing)| Call::may_call(scopes, listing)).map(|(profile, _)| profile);
        rank(&allowed.collect::<Vec<_>>(), query, limit)
    }

    fn profiles(&self) -> &[Profile] {
        self.profiles.get_or_init(|| Profile::of_all(&self.listings))
    }
}

fn rank(profiles: &[&Profile], query: &str, limit: usize) -> Vec<Found> {
    let terms = Terms::of(query);
    let wanted = profile::of_query(&terms);
    // A scorer of just the query's terms gives the same scores as one of all, and takes no time to fill.
    let mut scorer = Scorer::<usize, u64>::new();
    let usual_lengths = Profile::usual_lengths(profiles);
    for (number, profile) in profiles.iter().enumerate() {
        scorer.upsert(&number, profile.weights(&wanted, usual_lengths));
    }
    let query_terms = Embedding(wanted.iter().map(|&index| TokenEmbedding { index, value: 1.0 }).collect());
    // What a word scores in a skill that is alone in having it, once.
    let one_word = (1.0 + (profiles.len() as f32 - 0.5) / 1.5).ln() * (1.0 + profile::PART_WEIGHT);
    let exact = query.trim().trim_start_matches('/').to_lowercase();
    let named = profiles.iter().position(|profile| profile.name == exact);
    let mut ranked: Vec<(f32, usize)> = (scorer.matches(&query_terms).into_iter())
        .filter(|scored| Some(scored.id) != named)
        .map(|scored| {
            let weight = if profiles[scored.id].is_deprecated { DEPRECATED_WEIGHT } else { 1.0 };
            (confidence(weight * scored.score / one_word, terms.words), scored.id)
        })
        .chain(named.map(|number| (1.0, number)))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let found = |(confidence, number): (f32, usize)| {
        let Profile { name, version, description, .. } = profiles[number];
        let (name, version, description) = (name.clone(), version.clone(), description.clone());
        Found { name, version, description, confidence: rounded(confidence.into()), arguments: None }
    };
    ranked.into_iter().take(limit).map(found).collect()
}

/// Weighs the words that were matched against the rest. Those count for less and less, since a long request is mostly
/// its data.
fn confidence(matched: f32, words: f32) -> f32 {
    matched / (matched + ((words - matched).max(0.0) + 0.25).sqrt())
}

fn rounded(confidence: f64) -> f64 {
    (confidence * 1000.0).round() / 1000.0
}
