use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use skillcell_contract::{Contract, ErrorCode, Reader, check_strictly, hidden_characters, is_valid_name};

fn front_matter() -> impl Strategy<Value = String> {
    let words = [
        "name: ",
        "description: ",
        "metadata:",
        "\n",
        "\n  ",
        "\r\n",
        "- ",
        "---",
        ": ",
        "\"",
        "'",
        "[",
        "{",
        "|",
        "#",
        "&a",
        "*a",
        "\t",
    ];
    let piece = prop_oneof![3 => prop::sample::select(words.to_vec()).prop_map(str::to_owned), 1 => "[a-z]{1,5}", 1 => ".{0,3}"];
    prop::collection::vec(piece, 0..20).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_loads_is_shown_as_a_skill_that_loads_the_same(yaml in front_matter()) {
        let folder = tempfile::tempdir().unwrap();
        let write = |text: &str| std::fs::write(folder.path().join("SKILL.md"), text).unwrap();
        write(&format!("---\n{yaml}\n---\nBody.\n"));
        let is_valid = check_strictly(folder.path(), "a").is_ok();
        match Contract::load(folder.path()) {
            Err(error) => prop_assert!(!is_valid && error.code == ErrorCode::InvalidManifest),
            Ok(skill) => {
                prop_assert!(is_valid_name(&skill.name));
                write(&skill.shown(Reader::Mcp).unwrap().text);
                prop_assert_eq!(Contract::load(folder.path()).unwrap().about.description, skill.about.description);
            }
        }
    }

    #[test]
    fn a_description_is_the_same_however_it_was_saved(
        description in "[a-z](---|: | #|\n|\\PC){0,10}[a-z]",
        neighbour in "(|license: MIT\n|hint: \\[a\\] b\n|use: it: \"now\n|x:\n\ty\n)",
        line_end in "\n|\r\n|\r",
        encoding in 0..3,
    ) {
        let text = format!("---\nname: a\n{neighbour}description: {}\n---\nBody.\n", serde_json::json!(description));
        let text = text.replace('\n', &line_end);
        let bytes = match encoding {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").into_bytes(),
            _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("SKILL.md"), bytes).unwrap();
        prop_assert_eq!(Contract::load(folder.path()).unwrap().about.description, description);
    }

    #[test]
    fn a_message_in_tags_is_found_wherever_it_stands(before in "[^\n]{0,8}", message in "[a-z]{7,20}", after in ".{0,8}") {
        let tags: String = message.chars().filter_map(|c| char::from_u32(0xe0000 + c as u32)).collect();
        let found = hidden_characters(&format!("{before}{tags}{after}"), false);
        prop_assert!(found[0].contains(&message), "{found:?}");
    }
}
