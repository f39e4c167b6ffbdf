//! The packages of a skill that has only a SKILL.md.

use super::*;

#[test]
fn declared_packages_are_approved_with_the_skill_and_installed_at_its_first_run() {
    let (registry, world) = (Registry::start(), World::new());
    registry.publish("greeting", "1.0.0").publish("inline", "2.0.0");
    world.tool(&[
        ("scripts/package.json", r#"{"dependencies": {"greeting": "^1"}}"#),
        ("scripts/a.mjs", "import greeting from 'greeting'; console.log(greeting.version)"),
        ("scripts/b.py", "# /// script\n# dependencies = ['inline']\n# ///\nimport inline\nprint(inline.version)"),
    ]);
    assert_eq!(world.environments().len(), 0);
    for (script, version) in [("a.mjs", "1.0.0\n"), ("b.py", "2.0.0\n")] {
        let ran = finish(&mut registry.with(Tool::Uv, world.command(&["exec", "tool", script])));
        assert_eq!((ran.status, ran.stdout.as_str()), (0, version), "{}", ran.stderr);
    }
}

#[test]
fn an_undeclared_package_is_named_and_can_be_granted() {
    let (registry, world) = (Registry::start(), World::new());
    registry.publish("greeting", "1.0.0");
    world.tool(&[("scripts/a.py", "import greeting\nprint(greeting.version)")]);
    let exec =
        |words: &[&str]| finish(&mut registry.with(Tool::Uv, world.command(&[&["exec", "tool"], words].concat())));
    let ran = exec(&["a.py"]);
    assert_eq!(ran.status, 1);
    assert_has(ran.stderr, "hint: skillcell exec --with greeting tool a.py");
    assert_eq!(world.cli(&["grant", "tool", "--with", "greeting"]).status, 0);
    assert_eq!(exec(&["a.py"]).stdout, "1.0.0\n");
    assert_eq!(exec(&["sh", "-c", "python3 $SKILL_DIR/scripts/a.py"]).stdout, "1.0.0\n");
}
