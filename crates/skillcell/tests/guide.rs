//! What authors start from: the guide's commands, the example, and the template that needs cargo.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Runs a script in `folder`, with skillcell on its `PATH` and a home of its own. Returns all that it printed.
fn run(folder: &Path, script: &str) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_skillcell")).parent().unwrap();
    let output = Command::new("bash")
        .args(["-euc", &format!("exec 2>&1\n{script}")])
        .current_dir(folder)
        .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
        .env("SKILLCELL_HOME", folder.join(".state"))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{script}\n{printed}");
    printed
}

/// Times and sizes differ from run to run.
fn without_numbers(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "")
}

#[test]
fn the_guides_commands_work_and_print_what_it_shows() {
    let (guide, folder) =
        (std::fs::read_to_string(checkout().join("docs/authoring.md")).unwrap(), tempfile::tempdir().unwrap());
    let (mut printed, mut scripts) = (String::new(), 0);
    for block in guide.split("\n```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => (printed, scripts) = (run(folder.path(), script), scripts + 1),
            (_, shown) => shown.lines().for_each(|line| {
                assert!(without_numbers(&printed).contains(&without_numbers(line)), "{line:?} is not in:\n{printed}")
            }),
        }
    }
    assert!(scripts > 5);
}

#[test]
fn the_example_is_sound() {
    let (folder, example) = (tempfile::tempdir().unwrap(), checkout().join("examples/word-count"));
    run(
        folder.path(),
        &format!(
            "cp -R --no-preserve=mode {example:?} . && skillcell lint ./word-count --strict && skillcell test ./word-count --strict --fuzz-input"
        ),
    );
}

#[test]
fn the_rust_template_is_sound_and_packs_without_its_build_folder() {
    let script = "for type in action validator transformer; do
  skillcell init rusty-$type --runtime rust --type $type
  skillcell validate ./rusty-$type
  skillcell lint ./rusty-$type --strict
  skillcell test ./rusty-$type --strict --fuzz-input --cases 30
done >log || { cat log; exit 1; }
skillcell pack ./rusty-action --dry-run";
    let packed = run(tempfile::tempdir().unwrap().path(), script);
    assert!(packed.contains("\n  bin/skill\n") && !packed.contains("target/release"), "{packed}");
}

#[test]
fn the_lint_page_has_every_rule() {
    let page = std::fs::read_to_string(checkout().join("docs/lint.md")).unwrap();
    for rule in skillcell_authoring::RULES {
        assert!(
            page.contains(&format!("| `{}` | {} |", rule.name, format!("{:?}", rule.level).to_lowercase())),
            "{}",
            rule.name
        );
    }
}
