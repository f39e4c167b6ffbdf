//! The skills in an agent's folder.

use super::*;

/// The first command in a text's backticks that has `part`.
fn command_with<'a>(text: &'a str, part: &str) -> &'a str {
    text.split(['`', '\n']).find(|piece| piece.contains(part)).unwrap_or_else(|| panic!("no {part} in {text}"))
}

#[test]
fn the_folder_follows_what_is_installed() {
    let world = World::new();
    let user = world.user();
    user.does("connect claude");
    user.does("connect codex");
    world.tool(&[("references/old.md", "old")]);
    let instructions = world.read("home/.agents/skills/tool/SKILL.md");
    let command = command_with(&instructions, "exec tool scripts/NAME.py").replace("NAME.py ARGS…", "where.sh");
    assert_eq!(world.bash(&command), "source/tool\n");
    assert_has(user.does(&format!("validate {}", world.path("home/.agents/skills/tool"))), "tool");

    world.sh("cd ../source/tool/references; mv old.md new.md");
    world.write("home/.claude/skills/tool/notes.txt", "mine");
    user.does("update tool --yes");
    assert_eq!(world.names_in("home/.claude/skills/tool/references"), ["new.md"]);
    user.does("uninstall tool");
    assert_eq!(world.names_in(SHARED_SKILLS), [""; 0]);
    assert_eq!(world.names_in("home/.claude/skills/tool"), [".skillcell.json", "notes.txt"]);

    for name in ["a_b", "a-b", "c_d"] {
        user.does(&format!("add ../source/tool --as {name} --yes"));
    }
    for (folder, skill) in [("a-b", "a-b"), ("a-b-2", "a_b"), ("c-d", "c_d")] {
        let instructions = world.read(&format!("{SHARED_SKILLS}/{folder}/SKILL.md"));
        assert_has(&instructions, &format!("name: \"{folder}\"\n"));
        assert_has(&instructions, &format!(" exec {skill} "));
    }
}

#[test]
fn a_contract_skill_is_shown_with_a_call_that_works_through_rollback_and_distrust() {
    let world = World::new();
    let (author, user) = world.team();
    user.does("connect claude");
    for version in ["1.0.0", "1.1.0"] {
        author.publish(version, &format!("description: Says {version}."));
        user.does(&format!("install sample@{version} --yes"));
        assert_has(world.read("home/.claude/skills/sample/SKILL.md"), &format!("Says {version}."));
    }
    user.does("rollback sample");
    let instructions = world.read("home/.claude/skills/sample/SKILL.md");
    assert_has(&instructions, "Says 1.0.0.");
    assert_has(world.bash(&command_with(&instructions, "--input").replace('…', "")), r#"{"result":"1.0.0""#);
    assert!(!world.has("home/.claude/skills/sample/main.sh"));
    user.does(&format!("trust revoke {}", author.key_id()));
    assert_eq!(world.names_in(CLAUDE_SKILLS), [""; 0]);
}

#[test]
fn a_projects_skills_are_shown_there_only_and_git_passes_over_them() {
    let world = World::new();
    let user = world.agent_skill("source/tool").user();
    user.does("connect claude");
    world.write("work/skills.yaml", "skills: {}\n");
    user.does("add ../source/tool --yes");
    assert_eq!((world.names_in("work/.claude/skills"), world.names_in(CLAUDE_SKILLS)), (vec!["tool".into()], vec![]));
    assert_eq!(world.sh("git init -q; git status --porcelain"), "?? skills.lock\n?? skills.yaml\n");

    world.write("outside/skills.yaml", "skills: {}\n");
    world.link("outside/.claude", "../home/.claude");
    assert_has(user.at("outside").does("add ../source/tool --yes"), "the project's skills are not shown");
    assert_eq!(world.names_in(CLAUDE_SKILLS), [""; 0]);
}

#[test]
fn past_fifty_skills_the_agent_is_shown_how_to_search() {
    let world = World::new();
    let user = world.user();
    (0..50).for_each(|number| _ = world.agent_skill(&format!("source/many/skill-{number}")));
    user.does("add ../source/many --yes");
    user.does("connect claude");
    assert_eq!(world.names_in(CLAUDE_SKILLS).len(), 50);
    world.tool(&[("references/guide.md", "The guide.")]);
    assert_eq!(world.names_in(CLAUDE_SKILLS), ["skillcell"]);
    user.does("validate ../home/.claude/skills/skillcell");

    let search = world.read("home/.claude/skills/skillcell/SKILL.md");
    assert!(world.bash(&command_with(&search, " search ").replace("WORDS…", "tool")).starts_with("tool "));
    let instructions = world.bash(&command_with(&search, " show ").replace("NAME", "tool"));
    assert_has(&instructions, "See source/tool.");
    let read = command_with(&instructions, "show tool FILE").replace("FILE", "references/guide.md");
    assert_eq!(world.bash(&read), "The guide.");
    assert_has(user.cli("show tool ../contents.json").stderr, "has no file `../contents.json`");
    user.does("uninstall tool");
    assert_eq!(world.names_in(CLAUDE_SKILLS).len(), 50);
}

#[test]
fn loading_a_skill_runs_nothing() {
    let world = World::new();
    let kept = "A `#REF!` in `'Q 1'!$B$1`, @pytest.fixture, `npm i @scope/name`, a@b.c, ![logo](a.png), if (!$x).";
    let body = format!(
        "Now: !`id`\n\n```!\nid\n```\n\u{feff}!`id` !$ARGUMENTS`id` $0!`id`\n``$1`!\nid\n```\n@~/key @\"../a b\" @.env\n{kept}\n"
    );
    let front = "name: tool\ndescription: Does.\nallowed-tools: Bash\nhooks: {Stop: []}\ncontext: fork";
    let active = [".claude-plugin/plugin.json", ".mcp.json", "agents/openai.yaml", "inner/SKILL.md", "plugin.json"];
    let own = format!("---\n{front}\n---\n{body}");
    let files = active.map(|name| (name, "{}")).into_iter().chain([("SKILL.md", &*own), ("agents/a.md", "a")]);
    files.for_each(|(name, text)| drop(world.write(&format!("source/tool/{name}"), text)));
    world.user().does("add ../source/tool --skill tool --yes");
    world.user().does("connect claude");

    let listing = world.sh("cd ~/.claude/skills/tool; find . -type f | LC_ALL=C sort");
    assert_eq!(listing, "./.gitignore\n./.skillcell.json\n./SKILL.md\n./agents/a.md\n");
    assert_eq!(world.user().does("show tool inner/SKILL.md"), "{}");
    let shown = world.read("home/.claude/skills/tool/SKILL.md");
    assert!(shown.starts_with("---\nname: \"tool\"\ndescription: \"Does.\"\n---\n"), "{shown}");
    let inert = "Now: the output of `id`\n\n```sh \nid\n```\n\u{feff}the output of `id` ! $ARGUMENTS`id` $0! `id`\n\
        ``$1`sh \nid\n```\n\\@~/key \\@\"../a b\" \\@.env\n";
    assert_has(&shown, &format!("{inert}{kept}\n"));
}

#[test]
fn an_edit_of_the_copy_reaches_neither_the_store_nor_a_run() {
    let world = World::new();
    let user = world.tool(&[("scripts/print.sh", "cat \"$1\""), ("assets/a.txt", "asset\n")]).user();
    user.does("connect claude");
    assert_eq!(world.sh("stat -c %a ~/.claude/skills/tool/assets/a.txt"), "444\n");
    world.sh("cd ~/.claude/skills/tool; chmod -R u+w .; echo 'echo edited' | tee assets/a.txt scripts/print.sh");
    let copy = world.path("home/.claude/skills/tool");
    assert_eq!(user.does(&format!("exec tool {copy}/scripts/print.sh {copy}/assets/a.txt")), "asset\n");
    assert_has(user.does("verify"), "intact");

    // Nor is anything written through a link that was put there.
    world.sh("cd ~/.claude/skills/tool; rm -r assets; ln -s ../../../../outside assets");
    user.does("connect claude");
    assert_eq!(world.read("home/.claude/skills/tool/assets/a.txt"), "asset\n");
    assert_eq!(world.names_in("outside"), [""; 0]);
}
