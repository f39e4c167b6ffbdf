//! The docs say only what the code and the tests bear out.

use std::path::Path;

fn read(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name)).unwrap()
}

#[test]
fn every_test_that_the_security_page_names_exists() {
    let page = read("docs/security.md");
    let named: Vec<_> = page.split('`').skip(1).step_by(2).filter_map(|code| code.rsplit_once("::")).collect();
    assert!(named.len() > 40);
    for (module, test) in named {
        let module = format!("crates/skillcell/tests/cli/{}", module.replace("::", "/"));
        let is_folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(&module).is_dir();
        let file = if is_folder { format!("{module}/mod.rs") } else { format!("{module}.rs") };
        assert!(read(&file).contains(&format!("fn {test}(")), "{test}");
    }
}

#[test]
fn the_permissions_page_lists_every_sensitive_name() {
    let (page, source) = (read("docs/permissions.md"), read("crates/policy/src/sensitive.rs"));
    let names: Vec<_> = source.lines().filter_map(|line| line.strip_prefix("    \"")?.strip_suffix("\",")).collect();
    assert!(names.len() > 40);
    for name in names {
        assert!(page.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn the_readmes_example_works() {
    let readme = read("README.md");
    for file in ["skill.yaml", "main.py"] {
        assert!(readme.contains(&read(&format!("examples/word-count/{file}"))), "{file}");
    }
    let state = tempfile::tempdir().unwrap();
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_skillcell"))
        .args(["run", "./examples/word-count", "--file", "LICENSE"])
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
        .env("SKILLCELL_HOME", state.path())
        .output()
        .unwrap();
    let reply = String::from_utf8(output.stdout).unwrap();
    assert!(readme.contains(reply.split_once("\"callId\"").unwrap().0), "{reply}");
}
