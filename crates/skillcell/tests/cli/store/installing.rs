use crate::approval::on_terminal;
use crate::support::*;

#[test]
fn a_folder_is_installed_as_a_signed_copy() {
    let world = World::new();
    let user = world.user();
    world.version("1.0.0", "description: Says its version.");
    assert_has(user.does("add ../skill"), "installed sample 1.0.0");
    assert_has(user.does("register ../skill"), "is installed already");
    world.shell("", "echo 2");
    assert_eq!(user.runs("sample"), "1.0.0");
    assert_eq!(user.listed("git-diff-stats")["scope"], "bundled");
    let listed = user.listed("sample");
    assert_eq!((&listed["publisher"], &listed["description"]), (&json!(user.key_id()), &json!("Says its version.")));
    user.does("update");
    assert_eq!(user.runs("sample"), 2);
    assert_has(user.fails("run sampel", "SKILL_NOT_FOUND"), "Did you mean `sample`?");
    assert_has(user.does("uninstall sample"), "uninstalled sample 1.0.0");
    user.fails("run sample", "SKILL_NOT_FOUND");
    assert_eq!(world.sh("find ../state/store -type f"), "");
}

#[test]
fn versions_live_side_by_side() {
    let world = World::new();
    let (author, user) = world.team();
    for version in ["1.0.0", "1.2.0", "1.10.0", "2.0.0", "3.0.0-rc.1"] {
        author.publish(version, "");
    }
    assert_eq!(user.runs("sample@~1.2"), "1.2.0");
    user.fails("run sample", "SKILL_NOT_FOUND");
    user.does("install sample sample@1.x sample@3.0.0-rc.1");
    assert_has(user.does("install 'sample@<1.10'"), "`sample` alone still means 2.0.0");
    let offline = world.user();
    for (skill, version) in [
        ("sample", "2.0.0"),
        ("sample@1.x", "1.10.0"),
        ("'sample@1.1 - 1.9 || 5'", "1.2.0"),
        ("sample@^3.0.0-rc", "3.0.0-rc.1"),
    ] {
        assert_eq!(offline.runs(skill), version);
    }
    assert_has(offline.fails("run sample@4", "SKILL_NOT_FOUND"), "installed at 1.2.0, 1.10.0, 2.0.0, 3.0.0-rc.1");
    assert_has(user.fails("install sample@4", "SKILL_NOT_FOUND"), "Its newest are 3.0.0-rc.1, 2.0.0");
    user.does("uninstall sample@2");
    assert_eq!(offline.runs("sample"), "1.10.0");
    // It was installed as `1.x`.
    user.does("install sample@1.10.0");
    assert_has(user.does("update"), "nothing to update");
    assert_has(user.does("list --outdated"), "wanted 1.10.0, latest 2.0.0");
    assert_has(user.does("update sample@2"), "updated sample from 1.10.0 to 2.0.0");
    assert_eq!(user.gets("list --outdated"), json!([]));
}

#[test]
fn a_version_that_was_rolled_back_stays_out_of_the_way() {
    let world = World::new();
    let (author, user) = world.team();
    author.publish("1.0.0", "");
    user.does("install sample@1.0.0");
    assert_has(user.fails("rollback sample", "SKILL_NOT_FOUND"), "no version of sample below 1.0.0");
    author.publish("1.1.0", "");
    user.does("update");
    assert_has(user.does("rollback sample"), "rolled sample back to 1.0.0");
    user.does("update");
    assert_eq!(["sample", "sample@1.x", "sample@1.1.0"].map(|skill| user.runs(skill)), ["1.0.0", "1.0.0", "1.1.0"]);
    author.publish("1.1.1", "");
    user.does("update");
    assert_eq!(user.runs("sample"), "1.1.1");
    user.does("rollback sample");
    assert_eq!(user.runs("sample"), "1.0.0");
    user.does("install sample@1.1.0");
    assert_eq!(user.runs("sample"), "1.1.0");
}

#[test]
fn installing_shows_everything_and_asks() {
    let world = World::new();
    let user = world.user();
    let keys = format!(
        "{PATHS}\nsandbox: {{allowedWritePaths: [out/], allowedCommands: [cat], env: [EDITOR], allowedNetwork: [example.com]}}"
    );
    world.shell(&keys, "echo 1 > out/a; cat out/a");
    assert_has(user.fails("install ../skill", "PERMISSION_DENIED"), "| skillcell install ../skill --json --yes");
    let refused = on_terminal(&world, "n\n", &["install", "../skill"]);
    for line in [
        "write out/",
        "write the paths passed as `out`",
        "read the paths passed as `files`",
        "run cat",
        "see the variable EDITOR",
        "reach example.com",
    ] {
        assert_eq!(refused.stdout.matches(&format!("+ {line}")).count(), 1, "{line}: {}", refused.stdout);
    }
    assert_eq!(world.sh("find ../state/store ../state/grants -type f 2>/dev/null || true"), "");
    assert_has(on_terminal(&world, "y\n", &["install", "../skill"]).stdout, "installed sample 1.0.0");
    // The approval holds in any workspace.
    assert_eq!(user.at("outside").runs("sample"), 1);
    user.does("revoke sample");
    user.fails("run sample", "PERMISSION_DENIED");
    user.does("grant sample --yes");
    assert_eq!(user.runs("sample"), 1);
}

#[test]
fn an_upgrade_asks_before_it_widens() {
    let world = World::new();
    let (author, user) = world.team();
    author.publish("1.0.0", "sandbox: {env: [A], allowedNetwork: ['*.example.com']}");
    user.does("install sample --yes");
    user.does("grant sample --allow-env MINE");
    author.publish("2.0.0", "sandbox: {allowedNetwork: ['*.example.com']}");
    assert_has(user.does("update"), "  - see the variable A\n    reach *.example.com\n");
    for (version, keys, shown) in [
        ("3.0.0", "sandbox: {allowedCommands: [cat]}", "+ run cat"),
        ("4.0.0", "sandbox: {env: [A]}", "+ see the variable A"),
        ("5.0.0", PATHS, "+ write the paths passed as `out`"),
    ] {
        let before = user.runs("sample");
        author.publish(version, keys);
        let refused = user.cli("update");
        assert!(refused.status == 3 && refused.stderr.contains(shown), "{}", refused.stderr);
        assert_eq!(user.runs("sample"), before);
        user.does("update --yes");
        assert_eq!(user.runs("sample"), version);
    }
    user.does("rollback sample@1");
    assert_eq!(user.runs("sample"), "1.0.0");
    assert_has(user.does("grant sample"), "MINE");
    user.does("uninstall sample");
    assert_eq!(world.sh("ls ../state/grants"), "");
}

#[test]
fn a_name_and_its_grants_do_not_pass_to_another_publisher() {
    let world = World::new();
    let ((author, user), stranger) = (world.team(), world.stranger());
    user.trust(&stranger);
    author.publish("1.0.0", "sandbox: {env: [A]}");
    user.does("install sample --yes");
    user.does("grant sample --allow-env MINE");
    world.version("1.0.1", "sandbox: {env: [A]}");
    assert_has(stranger.fails("publish ../skill --registry ../registry", "INVALID_INPUT"), "`--new-key`");
    stranger.does("publish ../skill --registry ../registry --new-key");
    for command in ["update --yes", "install sample --yes", "install ../skill --yes", "install -e ../skill --yes"] {
        assert_has(user.fails(command, "INVALID_INPUT"), " --replace");
    }
    user.fails("install sample --replace", "PERMISSION_DENIED");
    assert_eq!(user.runs("sample"), "1.0.0");
    user.does("install sample --replace --yes");
    assert!(!user.does("grant sample").contains("MINE"));
    assert_eq!(user.listed("sample")["versions"], json!(["1.0.1"]));
}

#[test]
fn a_published_version_never_changes() {
    let world = World::new();
    let (author, user) = world.team();
    author.publish("1.0.0", "");
    user.does("install sample");
    assert_has(author.does("publish ../skill"), "already, with the same files");
    world.write("skill/more", "");
    assert_has(author.fails("publish ../skill", "INVALID_INPUT"), "already published, with other files");
    world.sh("rm -r ../registry");
    author.does("publish ../skill");
    assert_has(user.fails("install sample --yes --replace", "SIGNATURE_INVALID"), "a published version never changes");
}

#[test]
fn an_editable_skill_follows_its_edits_and_asks_again() {
    let world = World::new();
    let user = world.user();
    world.version("5.0.0", "");
    user.does("install ../skill");
    world.version("1.0.0", "");
    user.does("install --editable ../skill");
    world.version("1.1.0", "");
    assert_eq!(["sample", "sample@1.1", "sample@5"].map(|skill| user.runs(skill)), ["1.1.0", "1.1.0", "5.0.0"]);
    for (keys, need) in [
        ("sandbox: {allowedCommands: [cat]}", "run cat"),
        ("sandbox: {allowedReadPaths: [data]}", "read data"),
        ("sandbox: {env: [A]}", "see the variable A"),
        (PATHS, "write the paths passed as `out`"),
    ] {
        world.version("1.1.0", keys);
        assert_has(user.fails("run sample", "PERMISSION_DENIED"), need);
        user.does("grant sample --yes");
        assert_eq!(user.runs("sample"), "1.1.0");
    }
    user.does("uninstall sample");
    assert!(world.has("skill/main.sh"));
}
