//! Finding skills, and following their changes.

use std::sync::Arc;

use crate::support::*;

fn listed(catalogue: &Catalogue) -> Vec<String> {
    let found = catalogue.listings().iter().filter(|listing| !skillcell_harness::Bundled::has(&listing.name));
    found.map(|listing| format!("{}@{}", listing.name, listing.version)).collect()
}

fn problems(catalogue: &Catalogue) -> Vec<String> {
    catalogue.problems().iter().map(|(_, error)| error.message.clone()).collect()
}

/// Loads until the index is used, which it is not for files that were changed a moment ago.
fn settled(bench: &Bench) -> Catalogue {
    loop {
        bench.catalogue(None);
        let index = bench.root.join("state/cache/catalogues").read_dir().unwrap().next().unwrap().unwrap().path();
        if !std::fs::read_to_string(index).unwrap().contains("\"stamp\":null") {
            return bench.catalogue(None);
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

#[test]
fn every_layout_is_found_and_comes_back_from_the_index_as_it_was() {
    let bench = Bench::new("");
    let schema = r#"{"properties": {"n": {"$ref": "n.json"}}}"#;
    bench.put("skills/a/plugin/skills/deep", "deep", "inputSchema: in/all.json\nretry: {attempts: 2}", ECHO);
    bench.put("elsewhere/linked", "linked", "fallback: {result: null}\noutputSchema: {}", ECHO);
    bench.put("skills/node_modules/skipped", "skipped", "", ECHO);
    bench.put("skills/a/plugin/skills/deep/fixture", "fixture", "", ECHO);
    std::os::unix::fs::symlink("../elsewhere/linked", bench.root.join("skills/link")).unwrap();
    std::os::unix::fs::symlink(".", bench.root.join("skills/loop")).unwrap();
    for (name, contents) in [
        ("a/plugin/skills/deep/in/all.json", schema),
        ("a/plugin/skills/deep/in/n.json", r#"{"maximum": 12345678901234567890123}"#),
        ("b/skills/snake.yaml", "{input_schema: {}, sandbox: {cacheKey: a}}"),
        ("b/executors/snake.js", ""),
        ("handler/manifest.json", r#"{"inputSchema": {}, "ENV_VARS": ["A"]}"#),
        ("handler/index.js", ""),
        ("typed/contract.json", r#"{"input": {}, "metadata": {"requires_auth": true, "permissions": ["a"]}}"#),
        ("typed/index.py", ""),
        ("c/skills-catalog.yaml", "skills: {listed: {version: 2.0.0, concurrency: 3}}"),
        ("c/skills/listed/schema.json", "{}"),
        ("c/skills/listed/main.py", ""),
    ] {
        bench.write(&format!("skills/{name}"), contents);
    }
    for catalogue in [bench.catalogue(None), settled(&bench)] {
        assert_eq!(problems(&catalogue), [""; 0]);
        let expected = ["deep@1.0.0", "handler@0.0.0", "linked@1.0.0", "listed@2.0.0", "snake@0.0.0", "typed@0.0.0"];
        assert_eq!(listed(&catalogue), expected);
        for skill in expected.map(|name| catalogue.get(name).unwrap()) {
            let read = Contract::load(skill.location().unwrap()).unwrap();
            let whole = |of: &Contract| (json!(of), of.replies, of.env_as_secrets, of.files.parts().to_vec());
            assert_eq!(whole(&skill), whole(&read));
        }
        let large = serde_json::from_str(r#"{"n": 12345678901234567890124}"#).unwrap();
        let reply = bench.harness.call(&catalogue.get("deep").unwrap(), large, &bench.by("ann"));
        assert_eq!(code(&reply.outcome), Some(InvalidInput));
        for folder in ["skills", "skills/a/plugin/skills/deep/in", "skills/b/skills", "skills/c", "elsewhere/linked"] {
            assert!(catalogue.watched().contains(&bench.root.join(folder)), "{folder}");
        }
    }
}

#[test]
fn versions_live_side_by_side_and_a_bad_skill_hides_no_other() {
    let bench = Bench::new("");
    for (folder, version) in [("a", "1.2.0"), ("b", "1.10.0"), ("c", "2.0.0"), ("d", "3.0.0-rc.1"), ("e", "2.0.0")] {
        bench.put(&format!("skills/tool/{folder}"), &format!("tool@{version}"), "", ECHO);
    }
    bench.put("skills/bad", "bad", "timeout: 1", ECHO);
    bench.write("skills/manifest.json", r#"{"short_name": "A web app"}"#);
    let catalogue = bench.catalogue(None);
    assert_eq!(listed(&catalogue), ["tool@2.0.0"]);
    let either = ("tool@^1 || ^3.0.0-rc.1", "d");
    for (name, folder) in [("tool", "c"), ("tool@1.x", "b"), ("tool@1.2.0", "a"), ("tool@3.0.0-rc.1", "d"), either] {
        assert!(catalogue.get(name).unwrap().location().unwrap().ends_with(folder), "{name}");
    }
    let [web, bad, clash] = &problems(&catalogue)[..] else { panic!("{:?}", problems(&catalogue)) };
    assert_has(web, "short_name");
    assert_has(bad, "bad/skill.yaml:6:1: unknown key `timeout`");
    assert_has(clash, &format!("tool 2.0.0 is also at {}/skills/tool/c", bench.root.display()));
}

#[test]
fn a_fallback_that_is_not_served_is_reported() {
    let bench = Bench::new("");
    bench.put("skills/a", "a", "fallback: b@1", ECHO);
    bench.put("skills/b", "b", "fallback: a@2", ECHO);
    let catalogue = bench.catalogue(None);
    assert_eq!(listed(&catalogue).len(), 2);
    assert_eq!(problems(&catalogue), ["its fallback `a@2` is not served, so b runs without it"]);
}

#[test]
fn a_skill_is_the_same_until_one_of_its_files_changes() {
    let bench = Bench::new("");
    bench.put("skills/still", "still", "", ECHO);
    bench.put("skills/edited", "edited", "", ECHO);
    let mut catalogue = bench.catalogue(None);
    let changes: [&dyn Fn(); 5] = [
        &|| bench.write("skills/edited/lib/deep/data", "1"),
        &|| bench.write("skills/edited/lib/deep/data", "2"),
        &|| std::fs::remove_file(bench.root.join("skills/edited/lib/deep/data")).unwrap(),
        &|| bench.write("skills/edited/a.sh", "echo 1"),
        &|| bench.put("skills/edited", "edited", "description: New.", ECHO),
    ];
    for (step, change) in changes.into_iter().enumerate() {
        let names = ["still", "git-diff-stats", "edited"];
        let before = names.map(|name| catalogue.get(name).unwrap());
        change();
        let next = bench.catalogue(Some(&catalogue));
        let is_same = [0, 1, 2].map(|index| Arc::ptr_eq(&before[index], &next.get(names[index]).unwrap()));
        assert_eq!((is_same, next.fingerprint() != catalogue.fingerprint()), ([true, true, false], step == 4));
        catalogue = next;
    }
}

#[test]
fn a_skill_that_breaks_keeps_its_last_good_contract_even_if_it_was_never_called() {
    let bench = Bench::new("");
    bench.put("skills/echo", "echo", "", ECHO);
    let mut catalogue = settled(&bench);
    bench.write("skills/echo/skill.yaml", "name: [");
    for _ in 0..2 {
        catalogue = bench.catalogue(Some(&catalogue));
        assert_has(&problems(&catalogue)[0], "echo 1.0.0 is still served");
        bench.call(&catalogue.get("echo").unwrap(), "ann").unwrap();
    }
    assert_eq!(listed(&bench.catalogue(None)), [""; 0]);
    std::fs::remove_dir_all(bench.root.join("skills/echo")).unwrap();
    catalogue = bench.catalogue(Some(&catalogue));
    assert_eq!((listed(&catalogue).len(), problems(&catalogue).len()), (0, 0));
}

#[test]
fn the_index_never_outlives_a_change_and_may_be_damaged() {
    let bench = Bench::new("");
    for number in 0..100 {
        bench.put(&format!("skills/s{number}"), &format!("s{number}"), "outputSchema: {$ref: out/a.json}", ECHO);
        bench.write(&format!("skills/s{number}/out/a.json"), r#"{"title": "old"}"#);
    }
    let before = settled(&bench);
    bench.write("skills/s0/out/a.json", r#"{"title": "new"}"#);
    let after = bench.catalogue(None);
    let changed = after.listings().iter().find(|listing| listing.name == "s0").unwrap();
    assert_has(changed.output_schema.as_ref().unwrap(), "new");
    assert_eq!((listed(&after).len(), listed(&after)), (100, listed(&before)));

    let index = bench.root.join("state/cache/catalogues").read_dir().unwrap().next().unwrap().unwrap().path();
    let text = std::fs::read(&index).unwrap();
    for damaged in [&text[..text.len() / 2], b"\xff", b""] {
        std::fs::write(&index, damaged).unwrap();
        assert_eq!(bench.catalogue(None).fingerprint(), after.fingerprint());
    }
}
