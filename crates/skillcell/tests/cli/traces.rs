//! A caller's trace reaches the skill. tests/operations decodes the spans that are exported.

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn traceparent(span: u32) -> String {
    format!("00-{TRACE}-{span:016x}-01")
}

#[test]
fn each_call_gets_its_own_variables_in_every_kind_of_cell() {
    let python = "'|'.join(os.environ.get(name, '') for name in ('TRACEPARENT', 'TRACESTATE'))";
    let node = "[process.env.TRACEPARENT, process.env.TRACESTATE].join('|')";
    let (invoke, export) =
        (format!("import os\ndef invoke(_): return {python}"), format!("exports.invoke = () => {node}"));
    let kinds = [
        ("", "main.sh", r#"printf '"%s|%s"' "$TRACEPARENT" "$TRACESTATE""#.to_owned()),
        ("warm: false", "main.sh", r#"printf '"%s|%s"' "$TRACEPARENT" "$TRACESTATE""#.to_owned()),
        ("", "main.py", format!("import json, os\nprint(json.dumps({python}))")),
        ("", "index.js", format!("console.log(JSON.stringify({node}))")),
        ("protocol: handler", "main.py", invoke.clone()),
        ("protocol: handler\nreuse: true", "main.py", invoke),
        ("protocol: handler", "index.js", export.clone()),
        ("protocol: handler\nreuse: true", "index.js", export),
    ];
    for (keys, file, code) in kinds {
        let world = World::new();
        let server = world.skill(keys, file, &code).serve(&["../skill"]);
        let (calls, warm_calls) = (std::cell::Cell::new(0), std::cell::Cell::new([0, 0]));
        eventually("calls with and without a trace are warm", || {
            let number = calls.replace(calls.get() + 1) + 1;
            let (parent, state, is_traced) = (traceparent(number), format!("n={number}"), number % 2 == 1);
            let traced = server.owner().with("traceparent", &parent).with("tracestate", &state);
            let reply = if is_traced { traced } else { server.owner() }.invoke("sample", &json!({})).json(200);
            assert_eq!(
                reply["result"],
                if is_traced { format!("{parent}|{state}") } else { "|".into() },
                "{keys} {file}"
            );
            let mut warm = warm_calls.get();
            warm[usize::from(is_traced)] += u32::from(reply["meta"]["warm"] == true || keys == "warm: false");
            warm_calls.set(warm);
            warm.iter().all(|count| *count >= 2)
        });
    }
}

#[test]
fn run_follows_the_variable_and_names_the_trace_everywhere() {
    let world = World::new();
    world.shell("", r#"echo hello >&2; printf '"%s"' "$TRACEPARENT""#);
    let ran = finish(world.run_command(&[]).env("TRACEPARENT", traceparent(7)));
    assert_eq!(ran.clean(), traceparent(7));
    let (meta, log) = (ran.json()["meta"].take(), ran.logs().remove(0));
    assert_eq!([&meta["traceId"], &log["traceId"], &world.audit()[0]["traceId"]], [TRACE; 3]);
    assert_eq!(log["callId"], meta["callId"]);
    assert_eq!(finish(world.run_command(&[]).env("TRACEPARENT", "00-nonsense")).clean(), "");
}

#[test]
fn a_collector_that_is_down_or_misnamed_costs_only_the_spans() {
    let world = World::new();
    world.shell("", "echo 1");
    // It accepts, and hangs up.
    let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    std::thread::spawn(move || collector.incoming().for_each(drop));
    for (name, value, warning) in [
        ("OTEL_SERVICE_NAME", "mine", "spans"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0", "spans"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be `http/protobuf`"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "secret", "must be a list"),
        ("OTEL_TRACES_SAMPLER", "xray", "not `xray`"),
    ] {
        let ran = finish(world.run_command(&[]).env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint).env(name, value));
        assert_eq!(ran.clean(), 1);
        assert_has(&ran.stderr, warning);
        assert!(!ran.stderr.contains("secret"));
    }
}

#[test]
fn a_module_gets_the_variable_too() {
    let world = World::new();
    let server = world.wasm("command: [skill.wasm, variable TRACEPARENT]").serve(&["../skill"]);
    let number = std::cell::Cell::new(1);
    eventually("a call is warm", || {
        let parent = traceparent(number.replace(number.get() + 1));
        let reply = server.owner().with("traceparent", &parent).invoke("sample", &json!({})).json(200);
        assert_has(&reply["result"]["stdout"], &parent);
        reply["meta"]["warm"] == true
    });
    assert_has(&server.owner().invoke("sample", &json!({})).result()["stdout"], "unset");
}
