//! What a person should know of a skill's instructions before approving them.

use skillcell_contract::{Contract, Result, SkillMd, hidden_characters, text};
use skillcell_store::{ListedFile, Store};

/// Of a file that is not prose.
const MAX_READ_BYTES: u64 = 16 << 20;
const MOST_FINDINGS: usize = 20;

#[derive(Default)]
pub(crate) struct Review {
    pub warnings: Vec<String>,
    pub hidden: Vec<String>,
}

impl Review {
    pub fn of(contract: &Contract, store: &Store) -> Result<Self> {
        let mut review = Self::default();
        let own = SkillMd::of(&contract.files).unwrap_or_else(|error| {
            review.warnings.push(error.message);
            None
        });
        let files = if own.is_some() { store.files_of(contract)? } else { Vec::new() };
        let is_prose = |path: &str| {
            [".md", ".mdx", ".markdown", ".txt"].iter().any(|end| path.to_ascii_lowercase().ends_with(end))
        };
        for ListedFile { path, .. } in files.iter().filter(|file| file.size <= MAX_READ_BYTES || is_prose(&file.path)) {
            let bytes = contract.files.read(path.as_ref(), usize::MAX).unwrap_or_default();
            let found = match (text::decode(&bytes), is_prose(path)) {
                (Ok(text), is_prose) => hidden_characters(&text, is_prose),
                (Err(_), true) => hidden_characters(&String::from_utf8_lossy(&bytes), true),
                (Err(_), false) => continue,
            };
            review.hidden.extend(found.into_iter().map(|found| format!("{path}, {found}")));
        }
        // YAML's escapes can spell them too.
        let keys = own.iter().map(|own| serde_json::Value::from(own.keys.clone()).to_string());
        let escaped =
            keys.chain([contract.about.description.clone()]).flat_map(|text| hidden_characters(&text, true)).next();
        review.hidden.extend(
            escaped.filter(|_| review.hidden.is_empty()).map(|found| format!("its description or other keys, {found}")),
        );
        let more = review.hidden.split_off(review.hidden.len().min(MOST_FINDINGS)).len();
        review.hidden.extend((more > 0).then(|| format!("{more} more places")));
        review
            .warnings
            .extend(own.into_iter().filter(|_| contract.is_only_instructions()).flat_map(|own| own.warnings));
        Ok(review)
    }
}
