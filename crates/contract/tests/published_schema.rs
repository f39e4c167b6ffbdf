use serde_json::{Value, json};
use skillcell_contract::{Contract, manifest_schema};

#[test]
fn the_published_schema_is_the_generated_one() {
    let published =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../schema/skill.schema.json")).unwrap();
    let regenerate = "cargo run -p skillcell-contract --example manifest-schema > schema/skill.schema.json";
    assert_eq!(serde_json::from_str::<Value>(&published).unwrap(), manifest_schema(), "run: {regenerate}");
}

#[test]
fn the_schema_and_the_loader_agree() {
    let schema = jsonschema::validator_for(&manifest_schema()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.py"), "").unwrap();
    for (keys, is_valid) in [
        (json!({}), true),
        (
            json!({ "$schema": "x", "x-note": 1, "type": "validator", "tags": ["a"], "timeoutMs": 5, "sideEffects": false }),
            true,
        ),
        (json!({ "command": ["main.py", 1], "stdout": "json", "sandbox": { "env": ["A"], "x-note": 1 } }), true),
        (json!({ "name": "Upper" }), false),
        (json!({ "version": "1" }), false),
        (json!({ "type": "other" }), false),
        (json!({ "timeoutMs": 0 }), false),
        (json!({ "unknown": 1 }), false),
        (json!({ "sandbox": { "unknown": 1 } }), false),
        (json!({ "inputSchema": 1 }), false),
        (json!({ "command": [] }), false),
        (json!({ "reuse": true, "protocol": "handler", "sandbox": { "cacheKey": "a" }, "concurrency": 2 }), true),
        (json!({ "retry": { "attempts": 10 }, "fallback": "other@1", "requiresAuth": ["a"], "cacheTtlMs": 0 }), true),
        (json!({ "fallback": { "result": null }, "permissions": ["a"], "requiresAuth": true, "warm": false }), true),
        (json!({ "retry": { "attempts": 11 } }), false),
        (json!({ "retry": { "unknown": 1 } }), false),
        (json!({ "fallback": { "result": 1, "other": 2 } }), false),
        (json!({ "cpuMillis": 9 }), false),
        (json!({ "cpuMillis": 10 }), true),
    ] {
        let mut manifest = json!({ "name": "a", "version": "1.0.0", "inputSchema": {} });
        manifest.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        std::fs::write(folder.path().join("skill.json"), manifest.to_string()).unwrap();
        assert_eq!((schema.is_valid(&manifest), Contract::load(folder.path()).is_ok()), (is_valid, is_valid), "{keys}");
    }
}
