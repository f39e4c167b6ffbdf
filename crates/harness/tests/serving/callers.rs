//! What a caller may call and see, and the record of it.

use crate::support::*;

#[test]
fn a_skill_that_a_caller_may_not_call_does_not_exist() {
    let bench = Bench::new("");
    bench.skill("open", "", ECHO);
    bench.skill("known", "requiresAuth: true", ECHO);
    bench.skill("payroll", "permissions: [pay:read]\nrequiresAuth: [hr]", ECHO);
    let catalogue = bench.catalogue(None);
    for (scopes, allowed) in [
        (&[ANONYMOUS][..], "open"),
        (&[], "open known"),
        (&["pay:read"], "open known"),
        (&["hr", "pay:read"], "open known payroll"),
        (&["*"], "open known payroll"),
    ] {
        let scopes: Vec<String> = scopes.iter().map(|scope| scope.to_string()).collect();
        for name in ["open", "known", "payroll"] {
            let call = Call { scopes: Some(&scopes), ..bench.by("ann") };
            let (reply, runs) = bench.count(&catalogue.get(name).unwrap(), json!({}), call);
            let found = catalogue.get_for(name, Some(&scopes));
            assert_eq!([found.is_ok(), runs == 1, reply.meta.version.is_some()], [allowed.contains(name); 3]);
            assert_eq!(json!(found.err()), json!(reply.outcome.err()));
        }
    }
    for name in ["payrol", "payroll@2"] {
        assert_has(catalogue.get(name).err().unwrap().hint.unwrap(), "`payroll");
        assert_eq!(catalogue.get_for(name, Some(&[])).err().unwrap().hint, None);
    }
}

#[test]
fn a_remote_caller_sees_no_host_path_and_no_trace() {
    let bench = Bench::new("");
    bench.write("secret/file", "");
    let (root, remote) = (bench.root.display(), || Call { remote: true, ..bench.by("ann") });
    let crash = "echo \"Error: $0 $PWD/in.txt '/opt/app/key' https://a.test/usr/b /usr/bin/awk\" >&2; exit 1";
    let (reply, _) = bench.count(&bench.skill("crash", "", crash), json!({}), remote());
    assert_has(json!(reply.withheld), "/opt/app/key");
    let error = reply.outcome.unwrap_err();
    assert_has(&error.message, "Error: $SKILL_DIR/a.sh ./in.txt '(a path on the server)' https://a.test/usr/b awk");
    assert_eq!(json!(error.details), json!({ "exitCode": 1 }));

    for (keys, code) in
        [("sandbox: {allowedWritePaths: [../secret]}", ECHO), ("", &format!("read -r a <{root}/secret/file"))]
    {
        let (reply, _) = bench.count(&bench.skill("denied", keys, code), json!({}), remote());
        assert_has(reply.withheld.unwrap().hint.unwrap(), &format!("skillcell grant {root}/skills/denied --workspace"));
        let error = json!(reply.outcome.unwrap_err()).to_string();
        assert!(error.contains("`skillcell grant`") && !error.contains(&root.to_string()), "{error}");
    }
}

#[test]
fn a_grant_and_its_revocation_count_from_the_next_call() {
    let bench = Bench::new("");
    let skill = bench.skill("asker", "sandbox: {env: [EDITOR]}\ncacheTtlMs: 4000000", ECHO);
    let person = Harness::new(bench.root.join("state"));
    for _ in 0..3 {
        assert_eq!(code(&bench.call(&skill, "ann")), Some(PermissionDenied));
        person.grant(&skill, &Call { approve: &|_, _| Ok(true), ..bench.by("") }).unwrap();
        bench.call(&skill, "ann").unwrap();
        person.revoke(skill.location().unwrap().to_str().unwrap(), &bench.by("")).unwrap();
    }
}

#[test]
fn the_audit_log_can_be_moved_or_deleted() {
    let bench = Bench::new("");
    let (skill, log) = (bench.skill("echo", "", ECHO), bench.root.join("state/audit.jsonl"));
    bench.call(&skill, "first").unwrap();
    std::fs::rename(&log, log.with_extension("1")).unwrap();
    bench.call(&skill, "second").unwrap();
    let callers = || bench.audit().iter().map(|line| line["caller"].clone()).collect::<Vec<_>>();
    assert_eq!(callers(), ["second"]);
    let on_log = |_: &Meta, _: &LogLine| {
        std::fs::remove_file(&log).unwrap();
    };
    bench.harness.call(&skill, json!({}), &Call { on_log: &on_log, ..bench.by("third") }).outcome.unwrap();
    assert_eq!(callers(), ["third"]);
}
