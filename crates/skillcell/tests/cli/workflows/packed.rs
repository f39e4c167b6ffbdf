//! A workflow as a published skill.

use super::*;

#[test]
fn it_is_signed_versioned_installed_and_served_like_any_skill() {
    let world = world();
    let (author, user) = world.team();
    let steps = "steps:\n  - {name: a, skill: echo@^1, input: {is: '{{ .word }}'}, output: said}";
    world.flow(&format!("version: 1.0.0\n{steps}"));
    assert_eq!(author.gets("pack ../skills/flow.yaml --out ../outside/")["files"], json!(["flow.yaml"]));
    author.does("publish ../skills/flow.yaml");
    assert_has(user.fails("install flow", "PERMISSION_DENIED"), "approval for flow");
    assert_has(user.does("install flow --yes"), "+ call the skill echo");
    assert_has(user.fails("run flow --word hi", "SKILL_NOT_FOUND"), "no skill is called `echo`");
    user.does("install ../skills/echo");
    assert_eq!(user.cli("run flow@1 --word hi").outputs(), json!({ "said": { "is": "hi" } }));
    // The second server has it from its index.
    for _ in 0..2 {
        assert_eq!(world.serve(&[]).owner().invoke("flow", &json!({ "word": 1 })).result()["said"]["is"], 1);
    }

    world.flow(&format!("version: 1.0.1\n{}", steps.replace("said", "told")));
    assert_has(author.cli("diff ../outside/flow-1.0.0.tgz ../skills/flow.yaml").stdout, "no longer has `said`");
    world.flow(&format!("version: 2.0.0\n{}", steps.replace("echo@^1", "./echo")));
    assert_has(author.fails("pack ../skills/flow.yaml", "INVALID_MANIFEST"), "cannot name a skill by a path");
    world.sh("for file in $(find ../state/store -name flow.yaml); do chmod u+w $file; echo '# more' >> $file; done");
    user.fails("run flow --word hi", "SIGNATURE_INVALID");

    for manifest in ["skill.yaml", "workflow.yaml"] {
        world.write(&format!("outside/{manifest}.d/{manifest}"), format!("name: boxed\n{steps}"));
        user.does(&format!("install ../outside/{manifest}.d --yes"));
        assert_eq!(user.cli("run boxed --word hi").outputs()["said"]["is"], "hi");
        user.does("uninstall boxed");
    }
}
