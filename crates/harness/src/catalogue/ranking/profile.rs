//! What the ranker keeps of a skill: how often it uses each term.

use std::collections::BTreeMap;

use bm25::{Embedding, TokenEmbedder, TokenEmbedding};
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
/// BM25's usual `k1` and `b`.
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;

/// Nothing in it depends on the other skills, so one can be replaced alone.
#[derive(Deserialize, Serialize)]
pub(in crate::catalogue) struct Profile {
    pub name: String,
    pub version: String,
    pub description: String,
    pub is_deprecated: bool,
    /// How many terms each section has.
    lengths: [u32; 4],
    /// How often each term is in each section.
    counts: Vec<(u64, [u16; 4])>,
}

impl Profile {
    pub fn of_all(listings: &[Listing]) -> Vec<Self> {
        on_all_cores(listings, Self::of)
    }

    fn of(listing: &Listing) -> Self {
        let (sections, mut counts) = (sections(listing), BTreeMap::<u64, [u16; 4]>::new());
        for (section, terms) in sections.iter().enumerate() {
            for term in terms {
                let count = &mut counts.entry(u64::embed(term)).or_default()[section];
                *count = count.saturating_add(1);
            }
        }
        Self {
            name: listing.name.clone(),
            version: listing.version.to_string(),
            description: shorten(listing.description.trim(), 1024).into(),
            is_deprecated: listing.deprecated.is_some(),
            lengths: sections.map(|terms| terms.len() as u32),
            counts: counts.into_iter().collect(),
        }
    }

    /// Each section has its own, so that many examples do not thin out a description.
    pub fn usual_lengths(all: &[&Self]) -> [f32; 4] {
        std::array::from_fn(|section| {
            let lengths = all.iter().map(|it| u64::from(it.lengths[section])).filter(|length| *length > 0);
            lengths.clone().sum::<u64>().max(1) as f32 / lengths.count().max(1) as f32
        })
    }

    /// Of those of its terms that are `wanted`, which is sorted.
    pub fn weights(&self, wanted: &[u64], usual_lengths: [f32; 4]) -> Embedding<u64> {
        let in_section = |(section, count): (usize, f32)| {
            let length = 1.0 - LENGTH_EFFECT + LENGTH_EFFECT * self.lengths[section] as f32 / usual_lengths[section];
            WEIGHTS[section] * count * (SATURATION + 1.0) / (count + SATURATION * length)
        };
        let weigh = |&(index, counts): &(u64, [u16; 4])| TokenEmbedding {
            index,
            value: counts.map(f32::from).into_iter().enumerate().map(in_section).sum(),
        };
        Embedding(self.counts.iter().filter(|(term, _)| wanted.binary_search(term).is_ok()).map(weigh).collect())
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
