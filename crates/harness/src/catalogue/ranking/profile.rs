//! What the ranker keeps of a skill: a BM25 weight for each of its terms.

use std::collections::BTreeMap;

use bm25::{Embedder, EmbedderBuilder, TokenEmbedder, Tokenizer};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillcell_contract::text::shorten;

use super::words::Terms;
use crate::Listing;
use crate::catalogue::cores::on_all_cores;

/// Of a word's start, beside the word itself.
pub(super) const PART_WEIGHT: f32 = 0.25;
/// Of field names and examples, beside the description.
const DETAIL_WEIGHT: f32 = 0.5;
const WEIGHTS: [f32; 4] = [1.0, PART_WEIGHT, DETAIL_WEIGHT, DETAIL_WEIGHT * PART_WEIGHT];
const MAX_DETAIL_TERMS: usize = 1000;

#[derive(Deserialize, Serialize)]
pub(in crate::catalogue) struct Profile {
    pub name: String,
    pub version: String,
    pub description: String,
    pub is_deprecated: bool,
    pub weights: Vec<(u64, f32)>,
}

/// The library takes text, so terms are handed over with spaces between them.
#[derive(Default)]
struct AtSpaces;

impl Tokenizer for AtSpaces {
    fn tokenize(&self, text: &str) -> Vec<String> {
        text.split_terminator(' ').map(str::to_owned).collect()
    }
}

impl Profile {
    pub fn of_all(listings: &[Listing]) -> Vec<Self> {
        let skills: Vec<_> = listings.iter().zip(on_all_cores(listings, sections)).collect();
        // Each section has its own usual length, so that many examples do not thin out a description.
        let embedders: [Embedder<u64, AtSpaces>; 4] = std::array::from_fn(|section| {
            let lengths = skills.iter().map(|(_, sections)| sections[section].len()).filter(|length| *length > 0);
            EmbedderBuilder::with_avgdl(lengths.clone().sum::<usize>() as f32 / lengths.count().max(1) as f32).build()
        });
        on_all_cores(&skills, |(listing, sections)| {
            let mut weights = BTreeMap::new();
            for ((embedder, terms), weight) in embedders.iter().zip(sections).zip(WEIGHTS) {
                let distinct: BTreeMap<_, _> =
                    embedder.embed(&terms.join(" ")).iter().map(|term| (term.index, term.value)).collect();
                distinct.into_iter().for_each(|(term, value)| *weights.entry(term).or_default() += weight * value);
            }
            Self {
                name: listing.name.clone(),
                version: listing.version.to_string(),
                description: shorten(listing.description.trim(), 1024).into(),
                is_deprecated: listing.deprecated.is_some(),
                weights: weights.into_iter().collect(),
            }
        })
    }
}

/// Sorted, and each once.
pub(super) fn of_query(terms: &Terms) -> Vec<u64> {
    let mut hashes: Vec<u64> = terms.whole.iter().chain(&terms.parts).map(|term| u64::embed(term)).collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

/// In the order of `WEIGHTS`.
fn sections(listing: &Listing) -> [Vec<String>; 4] {
    let (mut main, mut details) = (Terms::of(&listing.description), Terms::default());
    let labels = format!("{} {}", listing.name, listing.tags.join(" "));
    // Twice, since they were chosen to say what it is.
    main.add(&labels);
    main.add(&labels);
    for schema in std::iter::once(&listing.input_schema).chain(&listing.output_schema) {
        add_field_names(&serde_json::from_str(schema.get()).unwrap_or_default(), &mut details);
    }
    listing.examples.iter().for_each(|example| add_texts(example, &mut details));
    [main.whole, main.parts, details.whole, details.parts]
}

fn add_field_names(schema: &Value, terms: &mut Terms) {
    for name in schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys()) {
        add_detail(name, terms);
    }
    children(schema).for_each(|inner| add_field_names(inner, terms));
}

fn add_texts(example: &Value, terms: &mut Terms) {
    add_detail(example.as_str().unwrap_or_default(), terms);
    children(example).for_each(|inner| add_texts(inner, terms));
}

fn add_detail(text: &str, terms: &mut Terms) {
    if terms.whole.len() < MAX_DETAIL_TERMS {
        terms.add(text);
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|members| members.values()))
}
