//! `/metrics` and `/v1/activity`. tests/operations has Prometheus and a browser read them.

use crate::support::*;

const SKILL: &str =
    "if 'code' in input: json.dump({'error': {'code': input['code'], 'message': 'no', 'retryable': True}}, sys.stdout)
else:
    attempt(read, 'canary')
    reply({'usage': {'tokens': 7}, 'depth': input.get('depth')})";
const KEYS: &str = "costEstimate: 0.5\nmetrics: {usage.tokens: counter, depth: gauge}
inputSchema: {type: object, properties: {depth: {type: integer}}}";

#[test]
fn calls_are_counted_under_labels_that_nobody_can_multiply() {
    let world = World::new();
    world.write("work/canary", "");
    world.write(
        "flow/skill.yaml",
        "name: flow\nversion: 1.0.0\ninputSchema: {type: object}\nsteps: [{name: one, skill: sample, input: {depth: 3}}]",
    );
    let server = world.python(KEYS, SKILL).serve(&["../skill", "../flow"]);
    let owner = server.owner();
    owner.invoke("sample", &json!({ "depth": 9 })).result();
    owner.invoke("flow", &json!({})).result();
    owner.invoke("sample", &json!({ "depth": "deep" })).json(400);
    for number in 0..20 {
        owner.invoke("sample", &json!({ "code": format!("CODE_{number}") })).json(502);
        owner.invoke(&format!("absent-{number}"), &json!({})).json(404);
    }
    server.anonymous().get("/metrics").json(401);
    let page = owner.get("/metrics").text();
    for line in [
        r#"skills_calls_total{SAMPLE,outcome="ok"} 2"#,
        r#"skills_calls_total{SAMPLE,outcome="rejected"} 1"#,
        r#"skills_calls_total{SAMPLE,outcome="failed"} 20"#,
        r#"skills_errors_total{SAMPLE,code="CODE_0"} 1"#,
        r#"skills_errors_total{SAMPLE,code="OTHER"} 5"#,
        r#"skills_errors_total{skill="(unknown)",version="",code="SKILL_NOT_FOUND"} 20"#,
        r#"skills_execution_duration_seconds_bucket{SAMPLE,le="+Inf"} 22"#,
        r#"skills_violations_total{SAMPLE,kind="read"} 2"#,
        r#"skills_cost_used_total{SAMPLE} 11"#,
        r#"skills_result_total{SAMPLE,field="usage.tokens"} 14"#,
        r#"skills_result_value{SAMPLE,field="depth"} 3"#,
        r#"skills_version_info{SAMPLE} 1"#,
        r#"skills_up{SAMPLE} 1"#,
        r#"skills_queue_depth{skill="sample"} 0"#,
        "skillcell_unauthenticated_total{} 1",
    ] {
        let line = line.replace("SAMPLE", r#"skill="sample",version="1.0.0""#);
        assert!(page.lines().any(|found| found == line), "{line} is not in {page}");
    }
    assert!(!page.contains("absent") && !page.contains(r#"skills_cost_used_total{skill="flow""#), "{page}");
    server.await_log(r#""fields":{"error":{"code":"CODE_19"}}"#);
}

#[test]
fn the_queue_is_shown_while_calls_wait() {
    let world = World::new();
    let server = world.shell("concurrency: 1", "while :; do :; done").serve(&["../skill"]);
    let _calls = [(); 3].map(|()| server.owner().begin("POST", "/v1/skills/sample/invoke", "{}"));
    eventually("one runs and two wait", || {
        let page = server.owner().get("/metrics").text();
        page.contains("skills_running{skill=\"sample\"} 1\n")
            && page.contains("skills_queue_depth{skill=\"sample\"} 2\n")
    });
}

#[test]
fn only_scopes_show_what_others_did() {
    let world = World::new();
    let [guest, scraper, auditor] =
        [&["guest"][..], &["scraper", "--scope", "metrics"], &["auditor", "--scope", "audit"]]
            .map(|arguments| world.token(arguments));
    let server = world.shell("permissions: [admin]", "echo 1").serve(&["../skill"]);
    let [guest, scraper, auditor] = [guest, scraper, auditor].map(|token| server.client(&token));
    server.owner().invoke("sample", &json!({})).result();
    guest.invoke("sample", &json!({})).json(404);

    assert_has(guest.get("/metrics").message(403, "PERMISSION_DENIED"), "`metrics`");
    assert_has(scraper.with("Host", "10.1.2.3:3001").get("/metrics").text(), r#"skills_up{skill="sample""#);
    scraper.with("Host", "other.example").get("/metrics").json(403);
    let own = guest.get("/v1/activity").json(200);
    assert_eq!((own["calls"].as_array().unwrap().len(), &own["denials"], &own["steps"]), (1, &json!([]), &Value::Null));
    assert!(!own.to_string().contains("admin"));
    let all = auditor.get("/v1/activity").json(200);
    assert_eq!(
        (all["calls"].as_array().unwrap().len(), &all["denials"][0]["policy"][0]["subject"]),
        (2, &json!("needs admin"))
    );
    guest.get("/v1/skills/git-diff-stats/permissions").json(403);
    assert_has(&auditor.get("/v1/skills/git-diff-stats/permissions").json(200)["asks"], "run git");

    let open = world.serve(&["../skill", "--no-auth"]);
    let open = open.anonymous().get("/metrics").text();
    assert!(open.contains("git-diff-stats") && !open.contains(r#"skill="sample""#), "{open}");
}

#[test]
fn a_forwarded_call_counts_once_and_stays_in_its_trace() {
    let (near, far) = (World::new(), World::new());
    let serve = |world: &World, flags: &[&str]| {
        let mut command = world.shell("costEstimate: 2\nsideEffects: true", "echo 1").serve_command(flags);
        crate::server::Server::start(command.arg("../skill").env("SKILLCELL_PEER_TOKEN", "the-gateways-shared-token"))
    };
    let back = serve(&far, &[]);
    let table = json!({ "version": 1, "skills": { "sample": { "1.0.0": { "weight": 1, "endpoint": back.url("") } } } });
    let front = serve(&near, &["--routes", &near.write("routes.json", table.to_string())]);
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    front.owner().with("traceparent", &format!("00-{trace}-00f067aa0ba902b7-01")).invoke("sample", &json!({})).result();
    assert_eq!(far.audit()[0]["traceId"], trace);
    assert_has(near.read("state/audit.jsonl"), r#""event":"start""#);

    let values = |server: &crate::server::Server, name: &str, more: &str| {
        let (page, start) =
            (server.owner().get("/metrics").text(), format!(r#"{name}{{skill="sample",version="1.0.0"{more}}} "#));
        page.lines().find_map(|line| line.strip_prefix(&start)?.parse::<u32>().ok())
    };
    assert_eq!([&front, &back].map(|it| values(it, "skills_calls_total", r#",outcome="ok""#)), [Some(1), Some(0)]);
    assert_eq!([&front, &back].map(|it| values(it, "skills_cost_used_total", "")), [None, Some(2)]);
    assert_eq!(values(&front, "skills_up", ""), Some(1));
    drop(back);
    eventually("it is down", || {
        front.owner().invoke("sample", &json!({}));
        values(&front, "skills_up", "") == Some(0)
    });
}
