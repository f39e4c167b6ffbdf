//! What a person should know of a skill's instructions before approving them.

use skillcell_contract::{Contract, Result, SkillMd, hidden_characters, text};
use skillcell_store::Store;

const MAX_READ_BYTES: usize = 16 << 20;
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
        for path in files.iter().map(|file| &file.path).filter(|path| is_prose(path)) {
            let bytes = contract.files.read(path.as_ref(), MAX_READ_BYTES).unwrap_or_default();
            let prose = text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
            review.hidden.extend(hidden_characters(&prose).into_iter().map(|found| format!("{path}, {found}")));
        }
        // YAML's escapes can spell them too.
        let keys = own.iter().map(|own| serde_json::Value::from(own.keys.clone()).to_string());
        let escaped = keys.chain([contract.about.description.clone()]).flat_map(|text| hidden_characters(&text)).next();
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
