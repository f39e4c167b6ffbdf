//! Whatever a skill writes as a package reaches the installer as one package, and nothing else.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skillcell_contract::{Contract, Ecosystem, ErrorCode, Package};

const PIECES: &str = r#"(a|B_c|1\.2|\[x\]|>=|\^|~|@| @ | |;|,|\*|-|--pre|\n|\$\{A\}|\\|#|/|\.\.|https://h/|file:|npm:|\.whl|\.tgz|é|'){1,7}"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(3000) })]

    #[test]
    fn a_package_is_one_line_with_no_option_and_reads_back_the_same(start in "(a|@s/a|)", rest in PIECES, is_npm: bool) {
        let ecosystem = if is_npm { Ecosystem::Npm } else { Ecosystem::Python };
        if let Ok(package) = Package::parse(&(start + &rest), Some(ecosystem)) {
            let line = package.to_string();
            prop_assert!(!line.contains(['\n', '$', '\\']) && !line.starts_with(['-', '.']), "{line}");
            prop_assert!(package.ecosystem == Ecosystem::Npm || !line.contains(" -") && !line.contains(" #"), "{line}");
            prop_assert_eq!(Package::parse(&package.spelt_for(None), None), Ok(package));
        }
    }
}

const LINE: &str = r#"(a|b-c|-r|-c|-e|-f|-i|--hash|--pre|--extra-index-url|requirements\.txt|https://h/|sha256:0|>=1|\[x\]|[ =;@#.'\\\né]){0,6}"#;

fn packages_of(script: &str, requirements: &str) -> skillcell_contract::Result<Vec<Package>> {
    let (folder, manifest) = (tempfile::tempdir().unwrap(), "{name: a, version: 1.0.0, inputSchema: {}}");
    for (name, text) in [("skill.yaml", manifest), ("main.py", script), ("requirements.txt", requirements)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    Contract::load(folder.path()).map(|skill| skill.dependencies.packages.clone())
}

#[test]
fn pips_options_for_releases_are_known() {
    assert_eq!(packages_of("", "--no-require-hashes\n--only-final=a\n--all-releases :all:\nb").unwrap().len(), 1);
    assert!(packages_of("", "--all-releases b").unwrap_err().message.contains("name one in its range"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(256) })]

    #[test]
    fn any_line_of_requirements_is_read_or_refused_by_its_number(line in LINE, line_end in "\n|\r\n") {
        match packages_of("", &format!("first \\\n  >=1 # ours\n{line}").replace('\n', &line_end)) {
            Ok(packages) => prop_assert!(packages.iter().any(|it| it.to_string() == "first>=1")),
            Err(error) => prop_assert!((3..10).any(|it| error.message.contains(&format!(".txt:{it}: "))), "{error}"),
        }
    }

    #[test]
    fn any_block_in_a_script_is_read_or_refused(
        python in r"(>=|~=|==|!=|>|\^|3|\.11|\.\*|rc1|,| |é){0,5}",
        around in prop::array::uniform2("(|#|# ///|# é|x|# /// other)"),
    ) {
        let [before, after] = around;
        let block = format!("# /// script\n# requires-python = '{python}'\n# dependencies = [\n#   'a>=1',\n# ]\n# ///");
        match packages_of(&format!("{before}\n{block}\n{after}"), "") {
            Ok(packages) => prop_assert_eq!(packages, [Package::python("a>=1").unwrap()]),
            Err(error) => prop_assert_eq!(error.code, ErrorCode::InvalidManifest),
        }
    }
}
