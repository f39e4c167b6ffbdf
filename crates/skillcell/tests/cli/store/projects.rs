use super::Person;
use crate::approval::on_terminal;
use crate::server::*;
use crate::support::*;

/// The author keeps a project in `origin` that uses `sample`, and the user has a fresh clone in `work`.
fn cloned<'a>(world: &'a World, keys: &str) -> (Person<'a>, Person<'a>) {
    let mut author = world.author();
    author.env.push(("SKILLCELL_REGISTRY".into(), world.path("registry")));
    author.publish("1.0.0", keys);
    world.write("origin/skills.yaml", "# Ours\nregistries:\n  team: ../registry\n");
    author.at("origin").does("install sample --yes");
    world.sh("cp ../origin/* .");
    (author, world.user())
}

fn edit(world: &World, file: &str, from: &str, to: &str) {
    assert_has(world.read(file), from);
    world.write(file, world.read(file).replace(from, to));
}

#[test]
fn a_fresh_clone_needs_install_and_one_confirmation() {
    let world = World::new();
    let (author, user) = cloned(&world, "sandbox: {env: [A]}");
    let (id, lock) = (author.key_id(), world.read("work/skills.lock"));
    let file = format!(
        "# Ours\nregistries:\n  team: ../registry\nskills:\n  sample: ^1.0.0\npublishers:\n  key-{}: {id}\n",
        &id[7..23]
    );
    assert_eq!(world.read("work/skills.yaml"), file);
    author.publish("1.1.0", "sandbox: {env: [A]}");

    assert_has(user.fails("run sample --yes", "SKILL_NOT_FOUND"), "which is not installed | skillcell install");
    user.fails("install", "PERMISSION_DENIED");
    user.fails("run sample --yes", "SKILL_NOT_FOUND");
    let shown = on_terminal(&world, "y\n", &["install"]).stdout;
    assert!(shown.contains(&format!("whose key is {id}")) && shown.contains("+ see the variable A"), "{shown}");
    assert_eq!((shown.matches("[y/N]").count(), world.read("work/skills.lock")), (1, lock));
    assert_eq!(user.at("work/deep/inside").runs("sample"), "1.0.0");
    assert_has(user.does("install --locked"), "is installed already");

    // Neither the skill nor the trust in its publisher reaches beyond the project.
    user.at("outside").fails("run sample", "SKILL_NOT_FOUND");
    user.fails("install -g sample --registry ../registry --yes", "SIGNATURE_INVALID");
    edit(&world, "work/skills.yaml", "  key-", "  # key-");
    user.fails("install --yes", "SIGNATURE_INVALID");
    user.fails("run sample", "SIGNATURE_INVALID");
    world.write("work/skills.yaml", file);
    user.does("install --yes");
    assert_has(user.does("trust list"), &format!("{id}  for {}", world.path("work")));
    user.does(&format!("trust remove {}", &id[7..23]));
    user.fails("run sample", "SIGNATURE_INVALID");
    user.does("install --yes");
    user.does(&format!("trust revoke key-{}", &id[7..23]));
    assert_has(user.fails("run sample", "SIGNATURE_INVALID"), "revoked");
}

#[test]
fn the_lock_is_reproduced_offline_from_the_store() {
    let world = World::new();
    let (_, user) = cloned(&world, "");
    user.does("install --yes");
    world.sh("rm -r ../registry; mkdir ../second; cp skills.* ../second");
    user.at("second").does("install --locked --yes");
    user.does("uninstall sample");
    assert_eq!(user.at("second").runs("sample"), "1.0.0");
    assert!(!world.read("work/skills.yaml").contains("sample") && !world.read("work/skills.lock").contains("sample"));
}

#[test]
fn any_difference_from_the_lock_fails() {
    let world = World::new();
    let (author, user) = cloned(&world, "sandbox: {env: [A]}");
    for (file, from, to, code, cause) in [
        ("skills.yaml", "^1.0.0", "^2.0.0", "INVALID_INPUT", "pins no sample that fits"),
        ("skills.yaml", "  sample: ^1.0.0\n", "", "INVALID_INPUT", "no longer wanted"),
        ("skills.yaml", "skills:\n", "skills:\n  other: 1.x\n", "INVALID_INPUT", "pins no other"),
        ("skills.yaml", "skills:", "skils:", "INVALID_INPUT", "Did you mean `skills`?"),
        ("skills.yaml", "^1.0.0", "1.10", "INVALID_INPUT", "in quotes"),
        ("skills.lock", "\"A\"", "\"B\"", "SIGNATURE_INVALID", "the permissions that skills.lock pins"),
        ("skills.lock", "\"publisher\": \"sha256:", "\"publisher\": \"sha256:0", "SIGNATURE_INVALID", "the publisher"),
        ("skills.lock", "  \"skills\"", "<<<<<<< HEAD\n  \"skills\"", "INVALID_INPUT", "merge conflict"),
        ("skills.lock", "\"format\": 1", "\"format\": 2", "INVALID_INPUT", "takes a later skillcell"),
    ] {
        edit(&world, &format!("work/{file}"), from, to);
        let before = world.sh("cat skills.*");
        assert_has(user.fails("install --locked --yes", code), cause);
        assert_eq!(world.sh("cat skills.*; cp ../origin/* ."), before);
    }
    world.sh("rm -r ../registry; touch ../skill/more");
    author.does("publish ../skill");
    assert_has(user.fails("install --yes", "SIGNATURE_INVALID"), "the files that skills.lock pins");
}

#[test]
fn updating_and_rolling_back_move_the_lock() {
    let world = World::new();
    let (author, user) = cloned(&world, "");
    world.sh("sed -i 's/$/\r/' skills.yaml skills.lock");
    user.does("install --locked --yes");
    author.publish("1.1.0", "");
    author.publish("2.0.0", "");
    let state = || (user.runs("sample"), world.read("work/skills.yaml").lines().nth(4).unwrap().to_owned());
    for (command, version, range) in [
        ("update", "1.1.0", "^1.0.0"),
        ("update sample@2.x", "2.0.0", "2.x"),
        ("rollback sample", "1.1.0", "^1.1.0"),
        ("install sample@1.0.0", "1.0.0", "^1.0.0"),
    ] {
        user.does(command);
        assert_eq!(state(), (json!(version), format!("  sample: {range}")), "{command}");
        user.does("install --locked");
    }
    assert_has(user.fails("run sample@2", "SKILL_NOT_FOUND"), "pins sample at 1.0.0");
    edit(&world, "work/skills.yaml", "^1.0.0", "~1.1");
    user.does("install");
    assert_eq!(user.runs("sample"), "1.1.0");
}

#[test]
fn a_folder_of_the_project_is_pinned_by_its_digest() {
    let world = World::new();
    world.version("1.0.0", "").write("origin/skills.yaml", "");
    world.sh("cp -r ../skill ../origin/tool");
    world.author().at("origin").does("install ./tool");
    world.sh("cp -r ../origin/* .");
    let user = world.user();
    user.does("install --locked");
    world.write("work/tool/main.sh", "echo 2");
    assert_eq!(user.runs("sample"), "1.0.0");
    assert_has(user.fails("install", "INVALID_INPUT"), "skillcell update sample");
    user.does("update sample");
    assert_eq!((user.runs("sample"), world.read("work/skills.yaml")), (json!(2), "skills:\n  sample: ./tool\n".into()));
}

#[test]
fn updating_a_project_pins_all_but_what_fails_or_is_refused() {
    let world = World::new();
    let (user, names) = (world.user(), ["a", "broken", "c", "wider"]);
    world.write("work/skills.yaml", "");
    names.iter().for_each(|name| world.add_skill(name, name, "1.0.0", ""));
    user.does("install ../skills/a ../skills/broken ../skills/c ../skills/wider");
    for (name, keys) in names.into_iter().zip(["", "timeoutMs: soon", "", "sandbox: {env: [A]}"]) {
        world.add_skill(name, name, "1.1.0", keys);
    }
    let ran = user.cli("update --json");
    let outcome = |it: &Value| json!([it["name"], it.get("version").unwrap_or(&it["error"]["code"])]);
    assert_eq!(
        ran.json().as_array().unwrap().iter().map(outcome).collect::<Value>(),
        json!([["a", "1.1.0"], ["broken", "INVALID_MANIFEST"], ["c", "1.1.0"], ["wider", "PERMISSION_DENIED"]])
    );
    let running = || names.map(|name| user.runs(name)["is"].clone());
    assert_eq!(running(), ["1.1.0", "1.0.0", "1.1.0", "1.0.0"]);

    assert_eq!(user.gets("update wider wider --yes").as_array().unwrap().len(), 1);
    assert_eq!(running(), ["1.1.0", "1.0.0", "1.1.0", "1.1.0"]);
}

#[test]
fn a_workflow_is_checked_against_the_skills_that_the_same_update_brought() {
    let world = World::new();
    let user = world.user();
    let release = |version: &str, field: &str| {
        let schema = json!({ "type": "object", "properties": { field: {} }, "additionalProperties": false });
        world.add_skill("fetch", "fetch", version, &format!("inputSchema: {schema}"));
        let steps = json!([{ "name": "one", "skill": "fetch", "input": { field: 1 }, "output": "got" }]);
        world.write("skills/report/workflow.yaml", format!("name: report\nversion: {version}\nsteps: {steps}\n"));
    };
    world.write("work/skills.yaml", "");
    release("1.0.0", "old");
    user.does("install ../skills/fetch ../skills/report --yes");
    release("2.0.0", "new");
    user.does("update");
    assert_eq!(user.runs("report"), json!({ "got": { "is": "2.0.0" } }));
}

#[test]
fn a_locked_server_has_only_what_the_lock_pins() {
    let world = World::new();
    let (author, user) = cloned(&world, "");
    world.add_skill("own", "own", "1.0.0", "");
    user.does("install -g ../skills/own");
    assert_has(user.cli("serve --locked --listen 127.0.0.1:0").stderr, "which is not installed");
    assert_has(user.at("outside").cli("serve --locked --listen 127.0.0.1:0").stderr, "needs a project");
    user.does("install --yes");
    assert_eq!(world.serve(&[]).owner().skills(), ["own", "sample"]);
    assert_eq!(
        world.serve(&["--no-bundled"]).owner().get("/v1/skills").json(200)["skills"].as_array().unwrap().len(),
        2
    );
    let server: Server = world.serve(&["--locked"]);
    let invoke = |skill| server.owner().invoke(skill, &json!({}));
    assert_eq!(["sample", "own", "git-diff-stats"].map(|skill| invoke(skill).status), [200, 404, 404]);
    author.publish("1.1.0", "");
    user.does("update");
    eventually("the new pin", || invoke("sample").result() == "1.1.0");
    assert_eq!(invoke("sample@1.0.0").status, 404);
}

#[test]
fn requires_is_a_ceiling_that_no_flag_lifts() {
    let world = World::new();
    let (_, user) = cloned(&world, &format!("{PATHS}\nsandbox: {{allowedNetwork: [api.example.com]}}"));
    let require = |words: &str| {
        world.write("work/skills.yaml", format!("{}requires: {words}\n", world.read("origin/skills.yaml")))
    };
    for (words, lacking) in
        [("", "file-read"), ("[file-read]", "file-write"), ("[file-write, http-post, other.com]", "api.example.com")]
    {
        require(words);
        assert_has(user.fails("install --yes", "PERMISSION_DENIED"), &format!("add `{lacking}` to `requires`"));
    }
    require("[file-wirte]");
    assert_has(user.fails("install --yes", "INVALID_INPUT"), "`file-write`");
    require("[file-write, '*.example.com']");
    user.does("install --yes");
    assert_eq!(user.runs("sample --allow-net b.example.com"), "1.0.0");
    user.fails("run sample --allow-net other.com", "PERMISSION_DENIED");
    require("[file-write]");
    user.fails("run sample --yes", "PERMISSION_DENIED");
}

#[test]
fn http_get_alone_lets_only_get_requests_out() {
    let world = World::new();
    let (internet, user) = (world.internet(), world.user());
    let hosts =
        "sandbox: {allowedNetwork: ['api.test:{https}', '127.0.0.1:{https}', 'api.test:{http}', '127.0.0.1:{http}']}";
    internet.python(hosts, "reply(bool(fetch(input['url'], input.get('body', '').encode() or None)))");
    world.write("work/skills.yaml", "requires: [http-get]\n");
    user.does("install ../skill --yes");
    let run = |input: Value| {
        finish(internet.connect(&mut user.command(&internet.fill(&format!("run sample --input '{input}'")))))
    };
    for url in ["https://api.test:{https}/hello", "http://api.test:{http}/hello"] {
        assert_eq!(run(json!({ "url": url })).clean(), true);
        assert_has(run(json!({ "url": url, "body": "data" })).message(3, "NETWORK_DENIED"), "has no `http-post`");
    }
    edit(&world, "work/skills.yaml", "http-get", "http-get, http-post");
    assert_eq!(run(json!({ "url": "https://api.test:{https}/hello", "body": "data" })).clean(), true);
}

#[test]
fn a_projects_registry_does_not_get_the_users_token() {
    let world = World::new();
    let (_, mut user) = cloned(&world, "");
    user.env.push(("SKILLCELL_REGISTRY_TOKEN".into(), world.token(&["reader"])));
    let server = Server::start(&mut user.command("registry serve ../registry --private --listen 127.0.0.1:0"));
    edit(&world, "work/skills.yaml", "../registry", &server.url(""));
    user.fails("install --yes", "UNAUTHENTICATED");
    user.does(&format!("registry add ours {}", server.url("")));
    // With two, it cannot be told whose token that is.
    user.does(&format!("registry add other {}", server.url("/other")));
    assert_has(user.fails("install --yes", "UNAUTHENTICATED"), "No token was sent");
    user.does("registry remove other");
    user.does("install --yes");
}

#[test]
fn a_file_written_by_hand_gains_its_publishers() {
    let world = World::new();
    let (author, user) = world.team();
    author.publish("1.0.0", "");
    world.write("work/skills.yaml", "skills:\n  sample: 1.x\n");
    user.does("install");
    assert_has(world.read("work/skills.yaml"), &format!("publishers:\n  author: {}", author.key_id()));
    world.sh("mkdir ../clone; cp skills.* ../clone");
    world.stranger().at("clone").does("install --locked --yes");

    // A project that is gone keeps neither a grant nor a package.
    user.does("grant sample --allow-env MINE");
    assert_has(user.does("install -g sample"), "granted earlier: --allow-env MINE");
    world.sh("rm skills.*");
    user.does("uninstall sample");
    assert_eq!(world.sh("find ../state/grants ../state/store/packages -type f"), "");
}

#[test]
fn what_is_pinned_works_until_the_lock_is_written() {
    let world = World::new();
    let user = world.user();
    world.version("1.0.0", "").write("work/skills.yaml", r#"{"skills": {"sample": "./a"}}"#);
    world.sh("cp -r ../skill a; cp -r a b; echo 'echo 2' > b/main.sh");
    user.does("install");
    assert_has(user.fails("install ./b", "INVALID_INPUT"), "Change it by hand");
    assert_eq!(user.runs("sample"), "1.0.0");
    edit(&world, "work/skills.yaml", "./a", "./b");
    user.does("install");
    assert_eq!((user.runs("sample"), &user.listed("sample")["versions"]), (json!(2), &json!(["1.0.0"])));
}

#[test]
fn a_fallback_does_not_lead_round_requires() {
    let world = World::new();
    let user = world.user();
    world.add_skill("own", "own", "1.0.0", "");
    user.does("install ../skills/own");
    world.shell("fallback: own", "exit 1").write("work/skills.yaml", "");
    user.does("install ../skill --yes");
    assert_eq!(user.cli("run sample").result()["is"], "1.0.0");
    world.write("work/skills.yaml", world.read("work/skills.yaml") + "requires: []\n");
    user.fails("run sample", "EXECUTION_FAILED");
}
