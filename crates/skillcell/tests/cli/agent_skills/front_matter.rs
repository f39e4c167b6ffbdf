//! Loading is lenient, and `validate` is strict.

use crate::support::*;

#[test]
fn front_matter_loads_as_people_type_it() {
    let utf16: Vec<u8> =
        "\u{feff}---\r\nname: a\r\ndescription: é\r\n---\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: &[(&[u8], &str, &str, &str)] = &[
        (
            b"---\nname: a\ndescription: Flags: --all\n---\n",
            "a",
            "Flags: --all",
            "line 3: `description` is not valid YAML",
        ),
        (b"---\nname: a\ndescription: \"Say \"hi\"\n  twice\"\nlicense: MIT\n---\n", "a", "Say \"hi\" twice", "line 3"),
        (
            b"---\nname: a\ndescription: >\n  one\n  two\nargument-hint: [x] [y]\n---\n",
            "a",
            "one two",
            "line 6: `argument-hint`",
        ),
        (
            b"---\nname: a\ndescription: one\ndescription: two\n---\n",
            "a",
            "two",
            "line 4: `description` is given again",
        ),
        (b"\xef\xbb\xbf\r\n--- \r\nname: a\r\ndescription: a --- b\r\nmodel: x\r\n---\r\n", "a", "a --- b", ""),
        (b"---\rname: a\rdescription: d\r---\r", "a", "d", ""),
        (&utf16, "a", "é", ""),
        (b"---\nname: PDF Tools (v2)\ndescription: d\n---\n", "pdf-tools-v2", "d", "so it is `pdf-tools-v2`"),
        (b"---\nname: ../../x\ndescription: d\n---\n", "x", "d", "cannot be a name"),
        (b"---\nname: 2048\ndescription: [TODO]\n---\n", "2048", "TODO", ""),
        ("---\nname: 表格\ndescription：做表格\n---\n".as_bytes(), "folder", "做表格", "cannot be a name"),
        (b"# Title\n\nFirst words.\n", "folder", "First words.", "no description"),
    ];
    for (text, name, description, warning) in cases {
        let world = World::new();
        world.write("folder/SKILL.md", text);
        let step = world.cli(&["add", "../folder", "-y", "--json"]).json()[0].take();
        let listed = world.cli(&["add", "../folder/SKILL.md", "--list", "--json"]).json()[0].take();
        assert_eq!((&step["name"], &listed["description"]), (&json!(name), &json!(description)));
        assert_has(&step["warnings"], if warning.is_empty() { "[]" } else { warning });
    }
}

#[test]
fn validate_applies_the_formats_rules() {
    let long = format!("name: pdf\ndescription: {}", "é".repeat(1025));
    let longest = format!("name: pdf\ndescription: {}", "é".repeat(1024));
    let cases = [
        ("name: pdf\ndescription: 1.0\nlicense: MIT\nallowed-tools:\n  - Read\nmetadata:\n  a: b", ""),
        ("name: ｐｄｆ\r\ndescription: 'Flags: --all' # why", ""),
        (&longest, ""),
        (&long, "line 3: `description` has 1025 characters"),
        ("name: pdf\ndescription: Flags: --all", "line 3: invalid YAML"),
        ("name: pdf", "`description` is missing"),
        ("name: pdf\ndescription:", "line 3: `description` must be some text"),
        ("name: Pdf_\ndescription: d", "lower case"),
        ("name: other\ndescription: d", "that of its folder, `pdf`"),
        ("name: pdf\ndescription: d\nlicence: MIT", "line 4: unknown key `licence` (did you mean `license`?)"),
        ("name: pdf\ndescription: d\nallowed-tools: [Read]", "line 4: `[…]`"),
        ("name: &n pdf\ndescription: *n", "anchors"),
        ("name: pdf\nname: pdf\ndescription: d", "line 3: `name` is given twice"),
        ("- pdf", "keys and values"),
    ];
    let world = World::new();
    for (front_matter, fault) in cases {
        world.write("pdf/SKILL.md", format!("---\n{front_matter}\n---\nBody\n"));
        let ran = world.cli(&["validate", "../pdf", "--json"]);
        match fault {
            "" => assert_eq!(ran.json()["valid"], true, "{front_matter}\n{}", ran.stdout),
            _ => assert_has(ran.message(1, "INVALID_MANIFEST"), fault),
        }
    }
    world.write("pdf/SKILL.md", "\u{feff}---\nname: pdf\ndescription: d\n---\n");
    assert_has(world.cli(&["validate", "../pdf/SKILL.md"]).stderr, "byte-order mark");
}

#[test]
fn a_broken_contract_beside_a_skill_md_is_an_error_and_not_a_wider_default() {
    let world = World::new();
    world
        .agent_skill("skill")
        .write("skill/skill.yaml", "name: skill\nversion: 1.0.0\nentryPoint: scripts/where.sh\ninputSchma: {}\n");
    assert_has(
        world.cli(&["add", "../skill", "-y", "--json"]).error(1, "INVALID_MANIFEST")["hint"].clone(),
        "inputSchema",
    );
}
