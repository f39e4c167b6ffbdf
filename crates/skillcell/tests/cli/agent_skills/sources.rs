//! Repositories, archives and sites.

use crate::registries::mock::{Mock, response};
use crate::support::*;

#[test]
fn a_repository_is_named_as_people_name_it() {
    let world = World::new();
    world
        .agent_skill("repository/skills/pdf")
        .agent_skill("repository/skills/docx")
        .agent_skill("repository/more/xlsx");
    let (first, user) = (world.commit(), world.user());
    world.sh("git -C ../repository tag v1; git -C ../repository branch next/major");
    world.write("repository/skills/pdf/scripts/where.sh", "echo second");
    let second = world.commit();
    let url = format!("git+file://{}", world.path("repository"));
    for (source, names, commit) in [
        ("acme/kit".to_owned(), "xlsx docx pdf", &second),
        ("acme/kit/skills".into(), "docx pdf", &second),
        ("acme/kit@pdf#v1".into(), "pdf", &first),
        ("https://github.com/acme/kit/tree/v1/more".into(), "xlsx", &first),
        (format!("'{url}#next/major' --skill docx"), "docx", &first),
        (format!("acme/kit@pdf#{first}"), "pdf", &first),
        (format!("acme/kit@pdf#{}", &first[..8]), "pdf", &first),
    ] {
        let steps = user.gets(&format!("add {source} -y --replace"));
        let steps = steps.as_array().unwrap();
        assert_eq!(
            Vec::from_iter(steps.iter().map(|step| step["name"].as_str().unwrap())).join(" "),
            names,
            "{source}"
        );
        assert_eq!(steps[0]["provenance"]["commit"], **commit, "{source}");
    }
    assert_eq!(user.origin_of("pdf"), "repository/skills/pdf");
    assert_eq!(user.does("exec --yes acme/kit@pdf where.sh"), "second\n");
    assert_has(user.fails("add acme/kit#v9 -y", "SKILL_NOT_FOUND"), "no branch or tag `v9`");
    assert_has(user.fails("add acme/kit#0123456789 -y", "SKILL_NOT_FOUND"), "no commit 0123456789");
    assert_has(user.fails("add acme/kit/absent -y", "SKILL_NOT_FOUND"), "has no skill");
    world.agent_skill("work/acme/kit");
    assert_has(user.fails("add acme/kit -y", "INVALID_INPUT"), "`./acme/kit`, or `github:acme/kit`");
}

#[test]
fn a_repositorys_files_arrive_byte_for_byte_and_its_links_stay_inside() {
    let world = World::new();
    world.agent_skill("repository/pdf").agent_skill("outside/private");
    world.write("repository/pdf/assets/token.json", "$Format:%H$ $Id$\n");
    world.write("repository/pdf/Icon\r", "");
    world.write("repository/.gitattributes", "* export-subst ident eol=crlf\n*.json export-ignore\n");
    world.write_program("repository/shared/run", "#!/bin/sh\necho shared\n");
    world.link("repository/pdf/shared", "../shared");
    world.link("repository/pdf/stolen", &world.path("outside/private/SKILL.md"));
    world.link("repository/linked", &world.path("outside/private"));
    let commit = world.commit();
    world.sh(&format!(
        "cd ../repository; git update-index --add --cacheinfo 160000,{commit},vendor; git commit -qm more"
    ));
    let user = world.user();
    let said = user.does("add acme/kit -y");
    for part in ["left out stolen", "skipped linked: it is a link that leads out", "skipped vendor: it is a submodule"]
    {
        assert_has(&said, part);
    }
    assert_eq!(user.installed(), ["pdf"]);
    assert_eq!(user.does("exec pdf cat {baseDir}/assets/token.json"), "$Format:%H$ $Id$\n");
    assert_eq!(user.does("exec pdf sh -c '$SKILL_DIR/shared/run'"), "shared\n");
}

#[test]
fn a_contract_in_a_repository_keeps_its_contract() {
    let world = World::new();
    world.shell("", "echo 7").sh("mkdir ../repository; cp -r ../skill ../repository/sample");
    world.commit();
    let user = world.user();
    assert_has(user.does("add acme/kit --as seven"), "unsigned");
    assert_eq!(user.runs("seven"), 7);
}

#[test]
fn archives_of_each_kind_install_and_hostile_ones_do_not() {
    let world = World::new();
    world.agent_skill("source/pdf").write("source/__MACOSX/pdf/SKILL.md", "");
    world.agent_skill("repository/pdf").commit();
    world.sh("cd ../source; python3 -m zipfile -c ../work/a.skill pdf __MACOSX; tar cf ../work/b.tar -C pdf .
        git -C ../repository archive --prefix=kit-main/ -o ../work/c.tar.gz HEAD
        cd ../work; python3 -c \"import zipfile as z
with z.ZipFile('up.zip', 'w') as f: f.write('../source/pdf/SKILL.md', 'SKILL.md'); f.writestr('../../../../../../up', 'x')
with z.ZipFile('bomb.zip', 'w', z.ZIP_DEFLATED, compresslevel=9) as f, f.open('a', 'w') as a: [a.write(bytes(1 << 20)) for _ in range(270)]\"
        head -c 300 a.skill > cut.zip");
    let user = world.user();
    for (file, origin) in [("a.skill", "source/pdf"), ("b.tar", "source/pdf"), ("c.tar.gz", "repository/pdf")] {
        assert!(!user.does(&format!("add ./{file} -y --replace")).contains("skipped"));
        assert_eq!(user.origin_of("pdf"), origin);
    }
    for (file, cause) in [("up", "leads out"), ("bomb", "absurd size"), ("cut", "cannot be read as a zip")] {
        assert_has(user.fails(&format!("add ./{file}.zip -y"), "SIGNATURE_INVALID"), cause);
    }
}

#[test]
fn a_skill_md_is_no_way_round_a_signature() {
    let world = World::new();
    world.version("1.0.0", "").agent_skill("skill");
    world.stranger().does("pack ../skill --out signed.tgz");
    world.sh("mkdir x; cd x; tar xf ../signed.tgz; tar czf ../repacked.tgz .; rm contents.sig; tar czf ../stripped.tgz .; tar czf ../bare.tgz sample");
    let user = world.user();
    for source in ["./signed.tgz", "./repacked.tgz", "./stripped.tgz", "./bare.tgz", "./x", "./x/sample"] {
        user.fails(&format!("add {source} -y"), "SIGNATURE_INVALID");
    }
    assert_eq!(user.installed(), [""; 0]);
}

fn site(world: &World) -> Mock {
    let root = world.root.join("site");
    Mock::start(move |path, _| match std::fs::read(root.join(&path[1..])) {
        Ok(body) => response(200, "", body),
        Err(_) => response(404, "", ""),
    })
}

#[test]
fn a_sites_index_is_followed_and_its_digests_are_checked() {
    let world = World::new();
    world
        .agent_skill("site/files/plain")
        .agent_skill("source/pdf")
        .sh("tar czf ../site/files/pdf.tgz -C ../source/pdf .");
    let entry = |name: &str, kind: &str, file: &str| {
        let digest = world.sh(&format!("cat ../site/files/{file} 2>/dev/null | sha256sum"));
        json!({ "name": name, "description": "d", "type": kind, "url": format!("../../files/{file}"), "digest": format!("sha256:{}", &digest[..64]) })
    };
    let skills = [
        entry("plain", "skill-md", "plain/SKILL.md"),
        entry("pdf", "archive", "pdf.tgz"),
        entry("gone", "archive", "gone.tgz"),
        entry("new", "wasm", "x"),
        entry("../up", "skill-md", "plain/SKILL.md"),
    ];
    let index = json!({ "$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", "skills": skills });
    world.write("site/.well-known/agent-skills/index.json", index.to_string());
    let (site, user) = (site(&world), world.user());
    user.does(&format!("add {}/docs/page --skill plain -y", site.url()));
    assert!(!site.heard().contains("pdf.tgz"));
    let said = user.does(&format!("add {} -y", site.url()));
    for part in [
        "skipped gone: there is no /files/gone.tgz",
        "skipped new: its entry",
        "skipped ../up: the index gives it no valid name",
    ] {
        assert_has(&said, part);
    }
    assert_eq!(user.origin_of("pdf"), "source/pdf");
    user.does(&format!("add {}/files/pdf.tgz --as direct -y", site.url()));
    assert_eq!(user.origin_of("direct"), "source/pdf");
    world.write("site/files/plain/SKILL.md", "Changed.");
    assert_has(user.does(&format!("add {} --list", site.url())), "skipped plain: /files/plain/SKILL.md does not have");
    assert_has(user.fails("update plain", "SIGNATURE_INVALID"), "does not have the digest");
}

#[test]
fn the_first_version_of_the_index_lists_files() {
    let world = World::new();
    world.agent_skill("site/.well-known/skills/pdf");
    let (site, user) = (site(&world), world.user());
    assert_has(
        user.fails(&format!("add {} -y", site.url()), "SKILL_NOT_FOUND"),
        "has no .well-known/agent-skills/index.json",
    );
    let index = json!({ "skills": [{ "name": "pdf", "description": "d", "files": ["SKILL.md", "scripts/where.sh"] }] });
    world.write("site/.well-known/skills/index.json", index.to_string());
    user.does(&format!("add {} -y", site.url()));
    assert_eq!(user.origin_of("pdf"), "site/.well-known/skills/pdf");
}

#[test]
fn a_site_may_forbid_what_it_lacks() {
    let (world, index) = (World::new(), json!({ "skills": [{ "name": "pdf", "files": ["SKILL.md"] }] }).to_string());
    let site = Mock::start(move |path, _| match path {
        "/own/.well-known/skills/index.json" => response(200, "", &index),
        "/own/.well-known/skills/pdf/SKILL.md" => response(200, "", "---\nname: pdf\ndescription: d\n---\n"),
        _ => response(403, "", ""),
    });
    assert_has(world.user().fails(&format!("add {} -y", site.url()), "PERMISSION_DENIED"), "403");
    world.user().does(&format!("add {}/own -y", site.url()));
}
