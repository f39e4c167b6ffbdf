//! The OpenAPI document, and the page that shows it.

use crate::server::*;
use crate::support::*;

/// Whether the schema at `pointer` accepts `value`, with references read as parts of the whole document.
fn accepts(document: &Value, pointer: &str, value: &Value) -> bool {
    let mut root = document.clone();
    root["$ref"] = format!("#{pointer}").into();
    jsonschema::draft202012::new(&root).unwrap().is_valid(value)
}

#[test]
fn a_skills_references_still_resolve() {
    let world = World::new();
    let local = "inputSchema:
  type: object
  properties:
    n: {$ref: '#/$defs/a~1b%20c'}
    default: {$ref: '#small'}
    child: {$ref: '#'}
    $ref: {const: {$ref: '#/data'}}
  $defs: {a/b c: {type: integer}, other: {$anchor: small, maximum: 9}}";
    world.add_skill("local", "local", "1.0.0", local);
    let old = "inputSchema:
  $schema: http://json-schema.org/draft-04/schema#
  type: object
  properties:
    pair: {items: [{type: integer}]}
    n: {$ref: '#/properties/pair/items/0'}
    default: {maximum: 10, exclusiveMaximum: true}";
    world.add_skill("old", "old", "1.0.0", old);
    world.add_skill("split", "split", "1.0.0", "inputSchema: schema/input.json");
    let input = json!({ "type": "object", "properties": { "n": { "$ref": "parts/a.json#/$defs/n" }, "default": { "$ref": "b.json" } } });
    world.write("skills/split/schema/input.json", input.to_string());
    world.write(
        "skills/split/schema/parts/a.json",
        r##"{"$defs": {"n": {"$ref": "#/$defs/m"}, "m": {"type": "integer"}}}"##,
    );
    world.write("skills/split/schema/b.json", r#"{"$ref": "parts/a.json#/$defs/m", "maximum": 9}"#);
    let server = world.serve(&["../skills"]);
    let document = server.owner().get("/openapi.json").json(200);
    assert_eq!(
        document.to_string().matches(r#""$ref":""#).count(),
        document.to_string().matches(r##""$ref":"#/"##).count()
    );
    for skill in ["local", "split", "old"] {
        let pointer = format!("/paths/~1v1~1skills~1{skill}~1invoke/post/requestBody/content/application~1json/schema");
        for input in [
            json!({ "n": 1, "default": 9, "child": { "n": 2 }, "$ref": { "$ref": "#/data" } }),
            json!({ "n": "one" }),
            json!({ "pair": ["one"] }),
            json!({ "default": 10 }),
            json!({ "child": { "child": { "n": "deep" } } }),
        ] {
            let is_taken = server.owner().invoke(skill, &input).status == 200;
            assert_eq!(accepts(&document, &pointer, &input), is_taken, "{skill} {input}");
        }
    }
}

#[test]
fn every_operation_exists_and_answers_as_described() {
    let world = World::new();
    let server = world.serve_gated("outputSchema: {type: object}", &[]);
    let owner = server.owner();
    let document = owner.get("/openapi.json").json(200);
    let job = owner.start_job(&json!({}));
    assert_eq!(owner.get(&format!("{job}?wait=60")).json(200)["status"], "succeeded");
    let mut checked = 0;
    for (template, item) in document["paths"].as_object().unwrap() {
        let path = template.replace("/v1/jobs/{id}", &job).replace("{skill}", "sample").replace("{path}", "notes");
        for (method, operation) in item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters") {
            let body = if operation["requestBody"].is_object() { r#"{"skill": "sample"}"# } else { "" };
            let example = operation.pointer("/requestBody/content/application~1json/example").map(Value::to_string);
            let response = owner.send(&method.to_uppercase(), &path, example.as_deref().unwrap_or(body));
            // A bundled skill does not take that input.
            let status = if path.split('/').any(skillcell_harness::Bundled::has) {
                "default".into()
            } else {
                response.status.to_string()
            };
            assert!(operation["responses"][&status].is_object(), "{method} {path}: {}", response.text());
            let inline = format!("#/paths/{}/{method}/responses/{status}", template.replace('/', "~1"));
            let described = &operation["responses"][&status]["$ref"].as_str().unwrap_or(&inline)[1..];
            let schema = format!("{described}/content/application~1json/schema");
            if document.pointer(&schema).is_some() {
                let pointer = schema.replace('{', "%7B").replace('}', "%7D");
                assert!(accepts(&document, &pointer, &response.json(response.status)), "{path}: {}", response.text());
                checked += 1;
            }
        }
    }
    assert!(checked >= 10, "{checked}");
}

#[test]
fn the_page_shows_a_skill_to_a_browser_with_a_token() {
    let world = World::new();
    world.add_skill("shown", "shown", "1.0.0", "description: Counts <b>sheep</b>.");
    let server = world.serve(&["../skills"]);
    // The browser resolves no name, so the page has only the server.
    let shows = |path: &str, text: &str| {
        (0..3).any(|_| {
            let mut browser = world.host_command("timeout");
            browser.args(["120", "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]);
            browser
                .args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
            browser.args(["--virtual-time-budget=20000", "--dump-dom", &server.url(path)]);
            finish(&mut browser).stdout.contains(text)
        })
    };
    assert!(shows(&format!("/docs#token={OWNER_TOKEN}"), "Counts &lt;b&gt;sheep&lt;/b&gt;."));
    assert!(shows("/docs", r#"<form id="sign-in">"#));
}
