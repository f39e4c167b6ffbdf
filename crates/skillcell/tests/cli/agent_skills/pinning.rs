//! Updates, and a project's lock.

use crate::support::*;

#[test]
fn grants_survive_an_update_and_only_a_new_request_asks_again() {
    let world = World::new();
    world.agent_skill("repository/pdf").agent_skill("repository/docx").commit();
    let mut user = world.user();
    user.env.push(("CHOICE".into(), "kept".into()));
    user.does("add acme/kit -y");
    user.does("grant pdf --allow-env CHOICE");
    assert_has(user.does("update"), "nothing to update");
    assert_eq!(user.origin_of("acme/kit@pdf"), "repository/pdf");
    world.write("repository/pdf/scripts/where.sh", "echo $CHOICE");
    world.commit();
    // What is not installed has none of them.
    assert_eq!(user.does("exec --yes acme/kit@pdf where.sh"), "\n");
    let said = user.cli("update");
    assert_eq!((said.status, said.stdout.as_str()), (0, "updated pdf\n"));
    assert_eq!(user.origin_of("pdf"), "kept");

    world.write("repository/pdf/requirements.txt", "greeting\n");
    world.commit();
    assert_has(user.cli("update pdf").stderr, "+ install the package greeting");
    assert_eq!(user.origin_of("pdf"), "kept");
    world.sh("rm -r ../repository/pdf");
    world.commit();
    assert_has(user.fails("update pdf", "SKILL_NOT_FOUND"), "no such folder");
    assert_eq!(user.origin_of("pdf"), "kept");
}

#[test]
fn a_lock_pins_the_commit_and_the_digest() {
    let world = World::new();
    world.agent_skill("repository/skills/pdf").agent_skill("work/vendor/notes");
    let (commit, user) = (world.commit(), world.user());
    world.write("work/skills.yaml", "# Ours\nskills:\n  local: ./vendor/notes\n");
    user.does("install -y");
    user.does("add acme/kit@pdf#main --as paper -y");
    let (file, lock) = (world.read("work/skills.yaml"), world.read("work/skills.lock"));
    assert_has(&file, "https://github.com/acme/kit.git#main");
    let pin = serde_json::from_str::<Value>(&lock).unwrap()["skills"]["paper"].take();
    assert_eq!((&pin["commit"], &pin["path"], &pin["publisher"]), (&json!(commit), &json!("skills/pdf"), &Value::Null));

    world.write("repository/skills/pdf/scripts/where.sh", "echo later");
    world.commit();
    world.sh("cp -r ../work ../clone");
    let teammate = world.author().at("clone");
    assert_has(teammate.fails("install --locked", "PERMISSION_DENIED"), "paper");
    teammate.does("install --locked -y");
    assert_eq!(
        [teammate.origin_of("paper"), teammate.origin_of("local")],
        ["repository/skills/pdf", "work/vendor/notes"]
    );

    // From the store, with no repository to ask.
    world.sh("mv ../repository ../away");
    teammate.does("install");
    world.sh("mv ../away ../repository");
    assert_eq!((world.read("clone/skills.yaml"), world.read("clone/skills.lock")), (file, lock.clone()));
    teammate.does("update paper");
    assert_eq!(teammate.origin_of("paper"), "later");

    world.write("work/skills.lock", world.read("clone/skills.lock"));
    assert_has(user.fails("install --locked", "PERMISSION_DENIED"), "paper");
    let later = world.sh("git -C ../repository rev-parse HEAD");
    world.write("work/skills.lock", lock.replace(&commit, later.trim()));
    assert_has(world.stranger().fails("install -y", "SIGNATURE_INVALID"), "that skills.lock pins");
    assert_has(user.fails("install -y", "SIGNATURE_INVALID"), "that skills.lock pins");
}

#[test]
fn a_project_names_a_source_by_hand() {
    let world = World::new();
    world.agent_skill("repository/skills/pdf").agent_skill("repository/skills/docx").commit();
    let file = "skills:\n  pdf: acme/kit\n  word: acme/kit@docx\n";
    world.write("work/skills.yaml", file);
    let user = world.user();
    user.does("install -y");
    user.does("install --locked");
    assert_eq!([user.origin_of("pdf"), user.origin_of("word")], ["repository/skills/pdf", "repository/skills/docx"]);
    assert_eq!(world.read("work/skills.yaml"), file);
    world.write("work/skills.yaml", "skills:\n  pdf: {source: acme/kit, path: ../../x}\n");
    assert_has(user.fails("install -y", "INVALID_INPUT"), "leads out of its source");
}
