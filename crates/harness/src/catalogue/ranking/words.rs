//! Cuts English and Chinese text into the terms that are compared.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use frostem::{Algorithm, Stemmer};
use icu_normalizer::DecomposingNormalizer;
use skillcell_contract::text::shorten;

/// No more of any one text is read.
pub(super) const MAX_TEXT_BYTES: usize = 8 << 10;
const PREFIX_LETTERS: usize = 4;
const LONGEST_IN_GLOSSARY: usize = 4;
const FILLERS: &str = "a about all also am an and any are as at be been being but by can could d did do does for from had \
    has have he help her here him his how i if in into is it its just like ll m may me might more most must my need no \
    not of on or our please re s shall she should so some such t than that the their them then there these they this \
    those to too us ve very want was we were what when where which while who whom why will with would you your";
/// Pronouns and particles, which are part of few longer words.
const CHINESE_FILLERS: &str = "的了吗呢吧啊我你您他她它们这那把";
const CHINESE_PHRASES: [&str; 9] = ["请帮", "帮忙", "请问", "一下", "一个", "一封", "一份", "可以", "什么"];

static IS_FILLER: LazyLock<HashSet<&str>> = LazyLock::new(|| FILLERS.split(' ').collect());

/// The English for the Chinese words that requests for tools are most often made of.
static GLOSSARY: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let entries = include_str!("glossary.txt").lines().filter_map(|line| line.split_once(": "));
    entries.flat_map(|(english, chinese)| chinese.split(' ').map(move |word| (word, english))).collect()
});

#[derive(Default)]
pub(super) struct Terms {
    /// Stems, and pairs of Chinese characters.
    pub whole: Vec<String>,
    /// The starts of words and single characters, which relate `summary` to `summarize`.
    pub parts: Vec<String>,
    /// About how many words they came from.
    pub words: f32,
}

/// Chinese characters and kana, which are written without spaces.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3041}'..='\u{30fa}' | '\u{30fc}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}')
}

impl Terms {
    pub fn of(text: &str) -> Self {
        let mut terms = Self::default();
        terms.add(text);
        terms
    }

    pub fn add(&mut self, text: &str) {
        let mut text = DecomposingNormalizer::new_nfkd().normalize(&shorten(text, MAX_TEXT_BYTES)).into_owned();
        text.retain(|c| !matches!(c, '\u{300}'..='\u{36f}'));
        for word in text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)) {
            self.add_identifier(word);
        }
        if !text.is_ascii() {
            let text = CHINESE_PHRASES.iter().fold(text, |text, phrase| text.replace(phrase, " "));
            for run in text.split(|c| !is_unspaced(c) || CHINESE_FILLERS.contains(c)) {
                self.add_unspaced(&run.chars().collect::<Vec<_>>());
            }
        }
    }

    /// `GitHub` is found as `github` too, and `maxCount` as `count`.
    fn add_identifier(&mut self, word: &str) {
        let letters: Vec<char> = word.chars().collect();
        let pieces: Vec<_> = letters.chunk_by(|a, b| !(a.is_lowercase() && b.is_uppercase())).collect();
        self.words += f32::from(self.add_word(word));
        for piece in pieces.iter().filter(|_| pieces.len() > 1) {
            self.add_word(&String::from_iter(*piece));
        }
    }

    /// Whether it says anything.
    fn add_word(&mut self, word: &str) -> bool {
        let word = word.to_lowercase();
        if word.is_empty() || IS_FILLER.contains(word.as_str()) {
            return false;
        }
        let stem = Stemmer::new(Algorithm::English).stem(&word).into_owned();
        self.parts.push(stem.chars().take(PREFIX_LETTERS).chain(['*']).collect());
        self.whole.push(stem);
        true
    }

    fn add_unspaced(&mut self, run: &[char]) {
        self.words += run.len().div_ceil(2) as f32;
        self.whole.extend(run.windows(run.len().clamp(1, 2)).map(String::from_iter));
        self.parts.extend(run.iter().map(|c| format!("{c}*")));
        let mut rest = run;
        while !rest.is_empty() {
            let known = |length: usize| Some((length, *GLOSSARY.get(String::from_iter(rest.get(..length)?).as_str())?));
            let (length, english) = (1..=LONGEST_IN_GLOSSARY).rev().find_map(known).unwrap_or((1, ""));
            for word in english.split(' ') {
                self.add_word(word);
            }
            rest = &rest[length..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_word_meet() {
        for (one, other) in
            [("Résumés", "resume"), ("ＰＤＦ", "pdf"), ("maxCount", "counting"), ("把它翻译成", "translates")]
        {
            assert!(Terms::of(one).whole.contains(&Terms::of(other).whole[0]), "{one}");
        }
    }

    #[test]
    fn every_word_of_the_glossary_can_be_found() {
        assert_eq!(GLOSSARY.len(), include_str!("glossary.txt").split_whitespace().filter(|it| !it.is_ascii()).count());
        for (chinese, english) in GLOSSARY.iter() {
            assert!(Terms::of(chinese).whole.ends_with(&Terms::of(english).whole), "{chinese}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn no_term_is_empty_or_has_a_space(text in "\\PC{0,60}") {
            let Terms { whole, parts, .. } = Terms::of(&text);
            proptest::prop_assert!(whole.iter().chain(&parts).all(|term| !term.is_empty() && !term.contains(' ')));
        }
    }
}
