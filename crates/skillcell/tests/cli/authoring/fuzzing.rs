use crate::support::*;

const RICH: &str = r##"inputSchema:
  type: object
  $defs:
    tree: {type: object, properties: {size: {type: integer, minimum: 1}, kids: {type: array, items: {$ref: "#/$defs/tree"}, maxItems: 2}}, required: [size], additionalProperties: false}
  properties:
    id: {type: string, pattern: '^[A-Z]{2}-\d{3,5}$'}
    mail: {type: string, format: email}
    when: {type: string, format: date-time}
    price: {type: number, exclusiveMinimum: 0, maximum: 99.5, multipleOf: 0.25}
    tags: {type: array, items: {enum: [a, b, c]}, uniqueItems: true, minItems: 1}
    tree: {$ref: "#/$defs/tree"}
    shape: {$ref: shape.json}
    labels: {type: object, propertyNames: {maxLength: 5}, additionalProperties: {type: [string, "null"], minLength: 2}, maxProperties: 3}
    pair: {type: array, prefixItems: [{const: 1}, {type: boolean}], items: false}
    limit: {type: integer, default: 5}
    file: {type: string, format: path}
    out: {type: string, format: path, x-access: write}
  required: [id, limit]
  dependentRequired: {mail: [when]}
  if: {required: [price]}
  then: {required: [tags]}
  additionalProperties: false"##;
const SHAPE: &str = r#"{"oneOf": [
  {"type": "object", "properties": {"radius": {"type": "number", "minimum": 0}}, "required": ["radius"], "additionalProperties": false},
  {"type": "object", "properties": {"side": {"type": "integer", "maximum": 7}}, "required": ["side"], "additionalProperties": false}]}"#;

#[test]
fn every_constraint_of_a_rich_schema_is_exercised_in_warm_cells() {
    let world = World::new();
    world.write("skill/shape.json", SHAPE);
    world.python(RICH, "if 'file' in input: read(input['file'])\nif 'out' in input: write(input['out'])\nreply(input)");
    let before = world.snapshot();
    let report = world.line("test ../skill --fuzz-input --cases 60 --json --strict");
    report.says(0, &[]);
    let fuzz = report.json()["fuzz"].take();
    assert_eq!(
        (&fuzz["valid"], &fuzz["results"], &fuzz["unexercised"]),
        (&json!(60), &json!(60), &json!([])),
        "{fuzz}"
    );
    assert!(
        fuzz["constraints"].as_u64() > Some(40) && fuzz["refused"].as_u64() > fuzz["constraints"].as_u64(),
        "{fuzz}"
    );
    assert!(fuzz["warm"].as_u64() > Some(50), "{fuzz}");
    assert!(world.snapshot() == before);
}

#[test]
fn a_seed_decides_the_inputs() {
    let world = World::new();
    world.python(super::TEXT, "reply(1)");
    let inputs = |seed: u32| {
        world.write("state/audit.jsonl", "");
        world
            .line(&format!("test ../skill --fuzz-input --cases 10 --seed {seed}"))
            .says(0, &[&format!("seed {seed}: 10 valid inputs"), "(100%)"]);
        Vec::from_iter(world.audit().iter().map(|line| line["inputHash"].clone()))
    };
    assert!(inputs(1) == inputs(1) && inputs(1) != inputs(2));
}

#[test]
fn a_failing_input_is_shrunk() {
    let world = World::new();
    let keys = "inputSchema: {type: object, properties: {n: {type: integer}, words: {type: array, items: {type: string}}, other: {}}, additionalProperties: false}";
    let code = "export function invoke({ n, words }) { return n > 77 && words?.length ? words.nothing.here : 1; }";
    world.skill(&format!("protocol: handler\nreuse: true\n{keys}"), "index.mjs", code);
    world.line("test ../skill --fuzz-input --cases 30").says(1, &["TypeError", r#"input: {"n":78,"words":[""]}"#]);
}

#[test]
fn a_schema_that_nothing_fits_is_no_pass() {
    let world = World::new();
    world.python(
        "inputSchema: {type: object, properties: {n: {type: integer, minimum: 2, maximum: 1}}, required: [n]}",
        "reply(1)",
    );
    world.line("test ../skill --fuzz-input").says(0, &["WARN  fuzz      no valid input could be made"]);
    world.python(super::TEXT, "print(json.dumps({'error': {'code': 'NEVER'}}))");
    world.line("test ../skill --fuzz-input --cases 3").says(0, &["WARN  fuzz      no input gave a result"]);
}
