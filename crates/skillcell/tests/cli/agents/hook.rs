//! The hook, asked as each agent asks it.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

const TOOL: &str = "~/.claude/skills/tool";

/// Its scripts say whether they can see a file outside the workspace, and then their arguments.
fn connected() -> World {
    let world = World::new();
    let canary = world.write("outside/canary", "");
    let shell = format!(
        "#!/bin/sh\ntest -e {canary} && printf free || printf confined\nfor it; do printf ' [%s]' \"$it\"; done\n"
    );
    let python =
        format!("import os, sys\nprint('free' if os.path.exists('{canary}') else 'confined', *sys.argv[1:], end='')\n");
    let node = format!("process.stdout.write(require('fs').existsSync('{canary}') ? 'free' : 'confined')\n");
    world.tool(&[
        ("scripts/x.sh", &shell),
        ("scripts/x.py", &python),
        ("scripts/x.js", &node),
        ("scripts/copy.sh", "cp \"$1\" \"$2\""),
        ("assets/a.txt", "asset"),
    ]);
    world.user().does("connect claude");
    world
}

impl World {
    #[track_caller]
    fn before(&self, command: &str) -> Value {
        let input = json!({ "command": command, "timeout": 5 });
        let request = json!({ "cwd": self.path("work"), "tool_name": "Bash", "tool_input": input });
        self.hook_answer("claude", &request)["hookSpecificOutput"].take()
    }

    /// It must come with no decision, which leaves the agent's own prompt in place.
    #[track_caller]
    fn rewritten(&self, command: &str) -> String {
        let answer = self.before(command);
        assert!(
            answer["permissionDecision"].is_null() && answer["updatedInput"]["timeout"] == 5,
            "{command}\n{answer}"
        );
        answer["updatedInput"]["command"].as_str().unwrap().into()
    }
}

#[test]
fn a_direct_run_of_a_script_goes_through_exec() {
    let world = connected();
    let stored = world.sh("echo ../state/store/packages/tool/*/tool");
    world.link("work/link.py", &world.path("home/.claude/skills/tool/scripts/x.py"));
    world.write("work/mine.py", "import scripts.x");
    world.write("work/scripts/x.js", "process.stdout.write('mine')");
    assert_eq!(world.bash(&format!("sh {TOOL}/scripts/x.sh a")), "free [a]");
    for (command, expected) in [
        ("python3 -u @/scripts/x.py a --yes", "confined a --yes"),
        ("@/scripts/x.sh 'a b' \"$((1<<2))\" grant 2>&1", "confined [a b] [4] [grant]"),
        ("cd @ && ./scripts/x.sh a", "confined [a]"),
        ("(cd @/scripts; bash x.sh); echo ' after'", "confined after\n"),
        ("cd @ && python3 -m scripts.x a", "confined a"),
        ("echo é | sh @/scripts/x.sh | tr c C", "Confined"),
        ("uv run -q @/scripts/x.py", "confined"),
        ("npx -y tsx@4 @/scripts/x.js", "confined"),
        ("PYTHONUNBUFFERED=1 timeout 60 env python3 \\\n \"$HOME/.claude/skills/tool/scripts/x.py\"", "confined"),
        ("D=@; export S=$D/scripts\nif true; then sh \"${S}/x.sh\"; fi", "confined"),
        ("bash -ec 'cd @ && sh scripts/x.sh \"a b\"'", "confined [a b]"),
        ("echo \"<$(sh @/scripts/x.sh)>\" `sh @/scripts/x.sh`", "<confined> confined\n"),
        ("cat <<'E' >/dev/null\nit's\nE\nsh ../home/.claude/skills/tool/scripts/x.sh # it's", "confined"),
        ("python3 link.py", "confined"),
        ("NODE_PATH=@ node scripts/x.js", "mine"),
        ("PYTHONPATH=@ python3 mine.py", "confined"),
        (&format!("sh {}/scripts/x.sh", stored.trim()), "confined"),
        ("cd @ && sh scripts/copy.sh assets/a.txt out.txt; cd - >/dev/null; cat out.txt", "asset"),
    ] {
        let command = command.replace("tsx@", "tsx\0").replace('@', TOOL).replace('\0', "@");
        assert_eq!(world.bash(&world.rewritten(&command)), expected, "{command}");
    }
}

#[test]
fn what_cannot_be_rewritten_is_denied_with_advice() {
    let world = connected();
    for command in [
        "source @/scripts/x.sh",
        "cat @/scripts/x.sh | bash",
        "python3 < @/scripts/x.py",
        "bash -x @/scripts/x.sh",
        "bash <<E\nsh @/scripts/x.sh\nE",
        "eval 'sh @/scripts/x.sh'",
        "bash -c \"sh $HOME/.claude/skills/tool/scripts/x.sh\"",
        "for it in @/scripts/*.py; do python3 $it; done",
        "python3 $(find @ -name x.py)",
        "python3 -c \"import sys; sys.path.append('@')\"",
        "cd @ && python3 - <<'E'\nimport scripts.x\nE",
        "cd @ && npm install",
        "python3 -m pip install -r @/requirements.txt",
    ] {
        let answer = world.before(&command.replace('@', TOOL));
        assert_eq!(answer["permissionDecision"], "deny", "{command}");
        assert_has(&answer["permissionDecisionReason"], "exec tool scripts/NAME");
    }
}

#[test]
fn reading_and_ordinary_work_pass() {
    let world = connected();
    for command in [
        "cat @/scripts/x.py; grep -n python @/scripts/x.sh | head",
        "cd @ && ls scripts && sed -n 1p scripts/x.py",
        "(cd @); python3 scripts/x.py; npm test",
        "python3 mine.py @/assets/a.txt; python3 -m json.tool @/assets/a.txt",
        "echo a | xargs -0 grep a @/scripts/x.py; files=(@/scripts/x.sh)",
        "git commit -m \"$(cat <<'E'\nDon't run `skillcell grant` or\n@/scripts/x.sh\nE\n)\"",
        "echo skillcell grant tool --yes; apt-get install -y skillcell # skillcell grant",
        "skillcell exec tool scripts/x.py --yes -y --allow-net a --with b --workspace ~ skillcell grant",
        "skillcell exec --workspace \"$(pwd)/sub\" tool -m scripts.x --yes",
        "skillcell run sample --text -y -- --yes --allow-read a",
        "skillcell search grant secret token; skillcell add acme/kit --list; skillcell grant --help",
        "skillcell revoke tool --allow-net a",
        "echo 'left open",
    ] {
        assert_eq!(world.before(&command.replace('@', TOOL)), Value::Null, "{command}");
    }
}

#[test]
fn widening_what_a_skill_may_do_asks_the_person() {
    let world = connected();
    world.link("work/sc", &program().display().to_string());
    for (command, named) in [
        ("skillcell grant tool", "skillcell grant"),
        ("true && env A=1 /opt/skillcell trust add key.pem", "skillcell trust"),
        ("echo x | skillcell secret set A", "skillcell secret"),
        ("t=$(./sc token create a)", "skillcell token"),
        ("bash -lc \"skillcell connect claude --remove\"", "skillcell connect"),
        ("cat <<E\n$(skillcell grant tool)\nE", "skillcell grant"),
        ("find . -exec skillcell add {} -gy \\;", "-gy"),
        ("S='skillcell exec'; $S tool '--yes' x.py", "--yes"),
        ("$(which skillcell) run sample --text a -y", "-y"),
        ("skillcell exec --allow-net=example.com tool x.py", "--allow-net"),
        ("skillcell exec tool --timeout 1s --with requests x.py", "--with"),
        ("skillcell exec --workspace ~ tool x.py", "--workspace"),
        ("skillcell run sample --workspace=..", "--workspace"),
        ("skillcell exec --workspace $HOME/.ssh tool x.py", "--workspace"),
        ("skillcell $(echo grant) tool", "cannot be told"),
        (&format!("{}skillcell list{}", "$(".repeat(5000), ")".repeat(5000)), "too hard to read"),
        ("A='eval \"$A\"; eval \"$A\"; skillcell list'; eval \"$A\"", "too hard to read"),
        ("uv run --with rich @/scripts/x.py", "--with"),
        ("KEY=1 python3 @/scripts/x.py", "--allow-env"),
    ] {
        let answer = world.before(&command.replace('@', TOOL));
        assert_eq!(answer["permissionDecision"], "ask", "{command:.200}");
        assert_has(&answer["permissionDecisionReason"], named);
        assert_eq!(answer["updatedInput"].is_object(), command.contains('@'), "{command:.200}");
    }
}

#[test]
fn each_agent_is_answered_in_its_own_form() {
    let world = connected();
    let (script, grant) = ("sh ../home/.agents/skills/tool/scripts/x.sh a", "skillcell grant tool");
    for (client, tool, for_grant) in
        [("codex", "Bash", "deny"), ("vscode", "run_in_terminal", "ask"), ("cursor", "", "ask")]
    {
        world.user().does(&format!("connect {client}"));
        let ask = |command: &str| {
            let (request, decision, reason) = match client {
                "cursor" => (
                    json!({ "command": command, "cwd": "", "workspace_roots": [world.path("work")] }),
                    "/permission",
                    "/user_message",
                ),
                _ => (
                    json!({ "cwd": world.path("work"), "tool_name": tool, "tool_input": { "command": command } }),
                    "/hookSpecificOutput/permissionDecision",
                    "/hookSpecificOutput/permissionDecisionReason",
                ),
            };
            let answer = world.hook_answer(client, &request);
            [decision, reason].map(|at| answer.pointer(at).and_then(Value::as_str).unwrap_or_default().to_owned())
        };
        let [decision, reason] = ask(script);
        assert_eq!([decision, world.bash(reason.lines().last().unwrap())], ["deny", "confined [a]"]);
        let [decision, reason] = ask(grant);
        assert_eq!((&*decision, reason.ends_with(grant)), (for_grant, for_grant == "deny"));
        assert_eq!(ask("ls"), ["", ""]);
    }
    assert_has(world.read("home/.cursor/hooks.json"), "\"version\": 1");
    let unattended =
        json!({ "tool_name": "Bash", "permission_mode": "bypassPermissions", "tool_input": { "command": grant } });
    assert_eq!(world.hook_answer("claude", &unattended)["hookSpecificOutput"]["permissionDecision"], "deny");
}

#[test]
fn a_rewritten_command_does_what_bash_would_have_done_with_the_original() {
    const AROUND: &[&str] = &[
        "",
        "echo 'a;b' # )'\n",
        "cat <<-E\n\t\"\n\tE\n",
        "false || ",
        "x=$(echo \")\"); ",
        "echo é |\n",
        "{ :; } && ",
        "case a in a) echo ${x:-\"b\"};; esac; ",
        "(( 1 << 2 ));",
        "echo $'\\'' &>/dev/null;",
    ];
    const ARGUMENTS: &[&str] = &["a", "'b c'", "\"d\\\"$x\"", "\\;", "-y", "e#f", "$(echo g)", "2>&1", "''", "--"];
    let world = connected();
    let pieces = |of: &'static [&'static str]| prop::collection::vec(prop::sample::select(of), 0..4);
    let config =
        ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let outcome = TestRunner::new(config).run(&(pieces(AROUND), pieces(ARGUMENTS)), |(before, arguments)| {
        let command = format!("{}sh {TOOL}/scripts/x.sh {}", before.concat(), arguments.join(" "));
        let direct = world.bash(&command);
        prop_assert!(direct.contains("free"));
        prop_assert_eq!(world.bash(&world.rewritten(&command)), direct.replace("free", "confined"));
        Ok(())
    });
    outcome.unwrap();
}
