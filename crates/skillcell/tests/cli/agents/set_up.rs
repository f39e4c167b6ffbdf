//! What `connect` changes and reports, and what `--remove` leaves.

use super::*;

const CLIENTS: [&str; 4] = ["claude", "codex", "cursor", "vscode"];

#[test]
fn connecting_twice_changes_nothing_and_removing_undoes_all() {
    let world = World::new();
    let user = world.tool(&[]).agent_skill("source/local").user();
    world.write("outside/project/skills.yaml", "skills: {}\n");
    let project = user.at("outside/project");
    project.does("add ../../source/local --yes");
    let before = world.snapshot();
    for client in CLIENTS {
        assert_has(project.does(&format!("connect {client}")), "1 of 1");
        let connected = world.snapshot();
        assert_has(project.does(&format!("connect {client}")), "The hook is already in");
        assert!(world.snapshot() == connected);
    }
    assert_has(user.does("connect codex --remove"), "stay, for another connected agent");
    assert_eq!(world.names_in(SHARED_SKILLS), ["tool"]);
    CLIENTS.iter().for_each(|client| drop(user.does(&format!("connect {client} --remove"))));
    assert_eq!(Vec::from_iter(world.snapshot().keys()), Vec::from_iter(before.keys()));
    user.does("add ../source/local --yes");
    assert!(world.snapshot() == before);
}

#[test]
fn other_hooks_and_settings_stay_byte_for_byte() {
    let (world, file) = (World::new(), "home/.claude/settings.json");
    let other = r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "other hook claude"}]}"#;
    for sample in [
        "{\n  \"model\": \"opus\"\n}\n".to_owned(),
        format!("{{\n\t\"hooks\": {{\n\t\t\"Stop\": [{other}]\n\t}}\n}}"),
        format!("{{\n  \"hooks\": {{\n    \"PreToolUse\": [ // mine\n      {other}\n    ]\n  }}\n}}\n"),
        format!("{{\"hooks\":{{\"PreToolUse\":[{other}]}}}}"),
    ] {
        for before in [sample.clone(), format!("\u{feff}{}", sample.replace('\n', "\r\n"))] {
            world.write(file, &before);
            world.user().does("connect claude");
            assert_eq!(world.read(file).matches("skillcell hook claude").count(), 1);
            world.user().does("connect claude --remove");
            assert_eq!(world.read(file), before);
        }
    }
    // Ours has moved, and shares its group.
    world.write(
        file,
        r#"{"hooks":{"PreToolUse":[{"hooks":[{"command":"/old/skillcell hook claude"},{"command":"a"}]}]}}"#,
    );
    world.user().does("connect claude");
    assert!(!world.read(file).contains("/old/") && world.read(file).matches("hook claude").count() == 1);
    world.user().does("connect claude --remove");
    assert_eq!(world.read(file), r#"{"hooks":{"PreToolUse":[{"hooks":[{"command":"a"}]}]}}"#);

    world.write(file, r#"{"hooks": {"PreToolUse": {}}}"#);
    let (before, ran) = (world.snapshot(), world.cli(&["connect", "claude"]));
    assert_has(&ran.stderr, "`PreToolUse` is not a list");
    assert!(ran.status == 1 && world.snapshot() == before);
}

#[test]
fn the_agents_own_skills_are_named_and_left_alone() {
    let world = World::new();
    let user = world.agent_skill("home/.claude/skills/mine").agent_skill("work/.claude/skills/my notes").user();
    let own = world.read("home/.claude/skills/mine/SKILL.md");
    let report = user.does("connect claude");
    assert_has(&report, "a guard rail, not a boundary");
    let commands = Vec::from_iter(report.lines().filter_map(|line| line.strip_prefix("    skillcell ")));
    assert_eq!(commands.len(), 2, "{report}");
    assert_has(user.does(&format!("{} --yes", commands[0])), "is not skillcell's");
    user.does(&format!("{} --yes", commands[1]));
    user.does("connect claude --remove");
    assert_eq!(world.read("home/.claude/skills/mine/SKILL.md"), own);

    world.sh("mv ~/.claude/skills/mine '.claude/skills/my notes' ../outside");
    let report = user.does("connect claude");
    assert!(report.contains("2 of 2") && !report.contains("skillcell add"), "{report}");
    assert_has(world.read("home/.claude/skills/mine/SKILL.md"), "exec mine");
}

#[test]
fn a_url_sets_up_only_the_remote_server() {
    let world = World::new();
    world.tool(&[]).user().does("connect claude");
    assert_has(
        world.user().does("connect claude --url https://skills.example.com"),
        "Only the remote server is set up",
    );
    world.user().does("add ../source/tool --as other --yes");
    assert_eq!(world.names_in("home"), [".claude.json"]);
}

#[test]
fn a_moved_copilot_finds_the_hook_and_the_skills_in_its_own_folder() {
    let world = World::new();
    world.tool(&[]);
    finish(world.command(&["connect", "vscode"]).env("COPILOT_HOME", world.path("outside")));
    assert_has(world.read("outside/hooks/skillcell.json"), "hook vscode");
    assert_eq!(world.names_in("outside/skills"), ["tool"]);
}
