//! The hook's parser by itself, since a process for each script would allow few.

use proptest::prelude::*;

#[allow(dead_code, reason = "the rest of the hook is not here")]
#[path = "../../../src/hook/shell.rs"]
mod parser;

use parser::{Item, Part, Word, parse};

fn words(items: Vec<Item>) -> impl Iterator<Item = Word> {
    items.into_iter().flat_map(|item| if let Item::Command(command) = item { command.words } else { Vec::new() })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn any_script_is_refused_or_its_words_stand_in_it(script in r#"(<<-?E|\nE\n|\$\(|\$\{|\$'|a=|[ \n;&|()<>{}`'"\\$#~2é]){0,16}"#) {
        for word in parse(&script).into_iter().flat_map(words) {
            prop_assert!(script.get(word.span).is_some_and(|text| !text.is_empty()));
        }
    }

    #[test]
    fn quotes_are_read_as_a_shell_reads_them(script in r#"[ab= '"\\é]{0,12}[ab]"#) {
        let text = |part| if let Part::Text(text) = part { text } else { panic!("nothing here expands") };
        let spell = |word: Word| word.parts.into_iter().map(text).collect::<String>();
        prop_assert_eq!(parse(&script).map(|items| words(items).map(spell).collect()), shlex::split(&script));
    }
}
