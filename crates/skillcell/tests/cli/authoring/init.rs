use crate::support::*;

fn assert_sound(world: &World, name: &str) {
    world.line(&format!("validate ./{name}")).says(0, &["is valid"]);
    world.line(&format!("lint ./{name} --strict")).says(0, &["no problems found"]);
    world.line(&format!("test ./{name} --strict")).says(0, &["PASS  case", "0 warnings, 0 failed"]);
}

/// Rust needs cargo, so the tests of the docs have it.
#[test]
fn every_template_is_sound_untouched() {
    let world = World::new();
    for runtime in ["python", "node", "typescript", "shell"] {
        for kind in ["action", "validator", "transformer"] {
            let name = format!("{runtime}-{kind}");
            world
                .line(&format!("init {name} --runtime {runtime} --type {kind}"))
                .says(0, &[&format!("next: skillcell test ./{name}")]);
            assert_sound(&world, &name);
        }
    }
    world.line("test ./shell-action --fuzz-input --cases 30 --strict").says(0, &["(100%)"]);
    assert!(
        world.read("work/node-action/skill.yaml").starts_with("# yaml-language-server: $schema=./skill.schema.json\n")
    );
    let schema = serde_json::from_str(&world.read("work/node-action/skill.schema.json")).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let manifest = |key: &str| json!({ "name": "a", "version": "1.0.0", "inputSchema": {}, key: 5 });
    assert!(validator.is_valid(&manifest("timeoutMs")) && !validator.is_valid(&manifest("timeout")));
}

#[test]
fn a_refusal_leaves_everything_as_it_was() {
    let world = World::new();
    world.write("work/taken/notes", "mine");
    world.write("work/fails.py", "raise SystemExit('no such table')");
    world.write("work/filter.py", "import sys\nprint(sys.stdin.read())");
    let before = world.snapshot();
    world.line("init a --from filter.py").says(1, &["reads standard input", "--input"]);
    world.line("init taken").says(1, &["exists, and is not an empty folder"]);
    world.line("init new/../taken").says(1, &["not a valid name"]);
    world.line("init 'Word Count'").says(1, &["not a valid name"]);
    world.line("init a --runtime cobol").says(64, &["python, node, typescript, shell, rust"]);
    world.line("init a --from absent.py").says(1, &["cannot read absent.py"]);
    world.line("init skills/a --from fails.py").says(2, &["nothing was created", "no such table"]);
    finish(world.command(&["init", "a", "--runtime", "rust"]).env("PATH", "/nowhere")).says(2, &["Install Rust"]);
    assert!(world.snapshot() == before);
}

const PYTHON: &str = r#""""List the largest rows of a table."""
import argparse, csv, json, os
from units import convert

parser = argparse.ArgumentParser()
parser.add_argument("table")
parser.add_argument("-n", "--top", type=int)
parser.add_argument("--reverse", action="store_true")
options = parser.parse_args()
rate = json.load(open("rates.json"))["rate"] if os.path.exists("rates.json") else 1
rows = sorted(csv.reader(open(options.table)), key=lambda row: int(row[1]), reverse=options.reverse)
print(json.dumps({"count": len(rows), "totals": {name: convert(size, rate) for name, size in rows[: options.top]}}))
"#;

#[test]
fn a_python_script_with_options_a_module_and_a_settings_file() {
    let world = World::new();
    world.write("work/tools/top.py", PYTHON);
    world.write("work/tools/units.py", "def convert(size, rate): return int(size) * rate\n");
    world.write("work/tools/unrelated.py", "");
    world.write("work/rates.json", r#"{"rate": 2}"#);
    world.write("work/sales.csv", "north,3\nsouth,5\n");
    world.write("work/other.csv", "east,1\nwest,2\n");
    let says = [
        "+sandbox:\n+  allowedReadPaths: [rates.json]\n",
        "does not ask for these yet",
        "test ./top-rows --learn --yes",
    ];
    world.line("init top-rows --from tools/top.py -- -n 1 --reverse sales.csv").says(0, &says);
    assert_eq!(world.read("work/top-rows/top.py"), PYTHON);
    assert!(!world.has("work/top-rows/unrelated.py") && !world.has("work/top-rows/test/workspace/other.csv"));
    assert!(!world.read("work/top-rows/skill.yaml").contains("sandbox") && !world.has("state/grants"));
    world.line("test ./top-rows --learn --yes").says(0, &["+  allowedReadPaths: [rates.json]", "accepted"]);
    assert_sound(&world, "top-rows");
    assert_has(world.read("work/top-rows/skill.yaml"), "description: List the largest rows of a table.");
    let ran = world.line("run ./top-rows --table other.csv --top 2");
    assert_eq!(ran.clean(), json!({ "count": 2, "totals": { "west": 4, "east": 2 } }));
}

#[test]
fn a_shell_script_that_starts_programs_and_writes_files() {
    let world = World::new();
    let script = "#!/bin/sh\n# Sort a list and drop its repeats.\nset -e\nsort \"$1\" | uniq >\"$2\"\nmkdir -p logs\nwc -l <\"$2\" >logs/count\necho \"done for $WHO\"\n";
    world.write("work/tidy.sh", script);
    world.write("work/names.txt", "b\na\nb\n");
    world.write("work/tidy.txt", "mine");
    let says = ["+  allowedWritePaths: [logs/count]", "+  allowedCommands: [mkdir, sort, uniq, wc]", "+  env: [WHO]"];
    world.line("init tidy-list --from tidy.sh --env WHO=me --yes -- names.txt tidy.txt").says(0, &says);
    assert!(world.read("work/tidy.txt") == "mine" && !world.has("work/logs") && !world.has("state/grants"));
    assert_has(world.read("work/tidy-list/test/sample.yaml"), r#"tidy.txt: "a\nb\n""#);
    assert_sound(&world, "tidy-list");
    world.line("run ./tidy-list --file names.txt --file2 new.txt").error(3, "PERMISSION_DENIED");
    world.line("run ./tidy-list --file names.txt --file2 new.txt --yes").clean();
    assert_eq!(world.read("work/new.txt"), "a\nb\n");
}

#[test]
fn a_node_script_that_calls_a_host_reaches_it_only_when_told() {
    let world = World::new();
    let internet = world.internet();
    let script = "// Look up a word in the glossary.
const answer = await fetch(`http://localhost:{http}/echo?word=${process.argv[2]}`);
if (!answer.ok) process.exit(1);
console.log(JSON.stringify({ word: (await answer.json()).query.word }));";
    world.write("work/look.mjs", internet.fill(script));
    let allow = internet.fill("--allow-net localhost:{http}");
    world
        .line("init look-up --from look.mjs --yes -- cell")
        .says(3, &["which only you can allow", &format!("{allow} -- cell")]);
    assert!(internet.seen("connection").is_empty() && !world.has("work/look-up"));
    world.line(&format!("init look-up --from look.mjs --yes {allow} -- cell")).says(0, &["+  allowedNetwork:"]);
    assert_eq!(internet.seen("request").len(), 1);
    drop(internet);
    assert_sound(&world, "look-up");
}

#[test]
fn a_script_that_reads_json_and_one_in_another_language() {
    let world = World::new();
    world.write(
        "work/roll.py",
        "import json, random, sys\nprint(json.dumps({'roll': random.random() * json.load(sys.stdin)['sides']}))",
    );
    world.line(r#"init roll-dice --from roll.py --input '{"sides": 6}'"#).says(0, &[]);
    assert_has(world.read("work/roll-dice/skill.yaml"), "sideEffects: [nondeterministic]");
    assert_sound(&world, "roll-dice");
    world.write("work/twice.pl", "#!/usr/bin/perl\nprint 2 * $ARGV[0];\n");
    world.line("init double-number --from twice.pl -- 21").says(0, &[]);
    assert_has(world.read("work/double-number/test/sample.yaml"), r#"stdout: "42""#);
    assert_sound(&world, "double-number");
}

#[test]
fn a_script_that_lists_files_gets_those_and_no_others() {
    let world = World::new();
    for name in ["docs/a.md", "docs/b.txt", "images/deep/c.png", "total/private"] {
        world.write(&format!("work/{name}"), "");
    }
    world.write(
        "work/count.py",
        "import glob, os\nprint('total', glob.glob('docs/*.md'), os.path.isdir('images') and os.listdir('images'))",
    );
    world.line("init count-files --from count.py --yes").says(0, &[r#"+  allowedReadPaths: ["docs/*.md", images]"#]);
    assert_has(world.read("work/count-files/test/sample.yaml"), "total ['docs/a.md'] ['deep']");
    assert_eq!(
        world.sh("cd count-files/test/workspace && find . -mindepth 1 -maxdepth 2 | sort"),
        "./docs\n./docs/a.md\n./images\n./images/deep\n"
    );
    assert_sound(&world, "count-files");
}
