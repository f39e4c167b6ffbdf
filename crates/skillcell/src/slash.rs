//! `skillcell slash`.

use std::io::{self, IsTerminal, Read};
use std::process::{Command, ExitCode, Stdio};

use clap::Args;
use serde_json::{Value, json};
use skillcell_contract::flags::Word;
use skillcell_contract::{Error, ErrorCode, Result, json, text};
use skillcell_harness::slash::{Shortcut, Slash, Sources, Variable, folder, markdown};
use skillcell_harness::{Call, Harness, Reply, Skill};

use crate::arguments::Permissions;
use crate::{output, prompt, run};

/// For Wayland, X11 and WSL.
const CLIPBOARD_READERS: [&[&str]; 4] = [
    &["wl-paste", "--no-newline", "--type", "text"],
    &["xclip", "-selection", "clipboard", "-out"],
    &["xsel", "--clipboard", "--output"],
    &[
        "powershell.exe",
        "-NoProfile",
        "-Command",
        "[Console]::OutputEncoding = [Text.Encoding]::UTF8; [Console]::Write((Get-Clipboard -Raw))",
    ],
];

#[derive(Args)]
pub struct SlashArguments {
    /// The command in quotes, such as "/word-count notes.txt" [default: list the project's commands]
    command: Vec<String>,
    /// Approve whatever the command asks for
    #[arg(short, long)]
    yes: bool,
    /// Approve a shortcut from now on, for servers too, without running it
    #[arg(long, requires = "command")]
    approve: bool,
    /// Print the reply as JSON, even on a terminal
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print the result as Markdown, even when piped
    #[arg(long)]
    markdown: bool,
    #[command(flatten)]
    permissions: Permissions,
    #[command(flatten)]
    resuming: crate::workflow::Resuming,
}

pub fn main(harness: &Harness, arguments: &SlashArguments) -> ExitCode {
    let shortcuts = harness.project().as_ref().map_or(Ok(Vec::new()), Shortcut::all_of);
    if arguments.command.is_empty() {
        return list(shortcuts, arguments.json);
    }
    let caller = run::local_caller();
    let mut call = arguments.permissions.call(&caller);
    if arguments.approve {
        let approved = shortcuts.and_then(|shortcuts| approve(harness, &shortcuts, arguments, &call));
        return output::report(approved.map(|name| json!({ "approved": name })), arguments.json, |it| {
            format!("approved {}\n", it["approved"].as_str().unwrap_or_default())
        });
    }
    let (mut name, mut known) = (String::from("slash"), None);
    let called = shortcuts.and_then(|shortcuts| {
        let slash = match &arguments.command[..] {
            [line] => Slash::parse(line, &shortcuts)?,
            words => Slash::of_words(words.iter().map(|word| Word::bare(word)).collect(), &shortcuts)?,
        };
        name.clone_from(&slash.skill);
        // Not from a registry: a project's file names the skill, and approves nothing.
        let skill = known.insert(harness.resolve(&slash.skill).map_err(|error| slash.explain(error, &shortcuts))?);
        if let Some(shortcut) = &slash.shortcut {
            permit(harness, shortcut, skill, arguments.yes, &mut call)?;
        }
        let read = |variable| match variable {
            Variable::Clipboard => read_clipboard(),
            Variable::Cwd => folder(call.workspace),
            Variable::Stdin => read_text(io::stdin().lock(), "standard input"),
        };
        let input = slash.input(skill, &Sources { read: &read, is_local: true })?;
        let (input, resume) = arguments.resuming.find(harness, skill, input, &call)?;
        run::call_at_terminal(harness, skill, input, Call { resume: resume.as_ref(), ..call }, arguments.yes)
    });
    answer(called.unwrap_or_else(|error| harness.refuse(&name, known.as_deref(), &caller, error)), arguments)
}

fn permit(harness: &Harness, shortcut: &Shortcut, skill: &Skill, yes: bool, call: &mut Call<'_>) -> Result<()> {
    let asks = harness.asks_of(shortcut, skill);
    let widened = Call { grants: asks.added_to(&call.grants), ..*call };
    harness.check_shortcut(shortcut, skill, &widened)?;
    if !yes {
        let mut open = harness.unapproved_call(shortcut, skill, &widened)?;
        let mut approvals = Vec::from_iter((!open.is_empty()).then(|| harness.call_approval(shortcut)));
        if !asks.needs.is_empty() && !asks.approval.is_given() {
            open.extend(asks.needs.iter().map(ToString::to_string));
            approvals.push(asks.approval);
        }
        ask(shortcut, &open)?;
        approvals.iter().try_for_each(|approval| approval.remember())?;
    }
    call.grants = widened.grants;
    Ok(())
}

/// Returns the shortcut's name. Its skill may be one that only a server has.
fn approve(harness: &Harness, shortcuts: &[Shortcut], arguments: &SlashArguments, call: &Call<'_>) -> Result<String> {
    let named = arguments.command.join(" ");
    let shortcut = shortcuts.iter().find(|it| it.name == named.trim_start_matches('/')).ok_or_else(|| {
        Error::new(ErrorCode::InvalidInput, format!("no shortcut here is called `{}`", text::shorten(&named, 100)))
            .with_hint("Give its name alone. `skillcell slash` lists them.")
    })?;
    let (mut open, mut approvals) = (Vec::new(), vec![harness.call_approval(shortcut)]);
    let skill = harness.resolve(&shortcut.skill).ok();
    open.extend(skill.as_ref().map(|it| harness.unapproved_call(shortcut, it, call)).transpose()?.unwrap_or_default());
    if open.is_empty() {
        open.push(shortcut.describe_call());
    }
    if let Some(asks) = skill.map(|skill| harness.asks_of(shortcut, &skill)).filter(|asks| !asks.needs.is_empty()) {
        open.extend(asks.needs.iter().map(ToString::to_string));
        approvals.push(asks.approval);
    }
    if !arguments.yes {
        ask(shortcut, &open)?;
    }
    approvals.iter().try_for_each(|approval| approval.remember()).map(|()| format!("/{}", shortcut.name))
}

fn ask(Shortcut { name, skill, .. }: &Shortcut, open: &[String]) -> Result<()> {
    let list = String::from_iter(open.iter().map(|it| format!("  {}\n", output::printable(it))));
    let question =
        format!("/{name}, which calls {}, asks to:\n{list}Allow this from now on?", output::printable(skill));
    if open.is_empty() || prompt::confirm(&question, None)? {
        return Ok(());
    }
    let message = format!("/{name} needs approval to {}", open.join(", and to "));
    Err(Error::new(ErrorCode::PermissionDenied, message).with_remedy(["--yes"]))
}

fn answer(mut reply: Reply, arguments: &SlashArguments) -> ExitCode {
    if arguments.json || !arguments.markdown && !io::stdout().is_terminal() {
        return run::answer(reply, arguments.json);
    }
    reply.outcome = reply.outcome.map_err(run::with_command_hint);
    for violation in &reply.meta.violations {
        let kind = json!(violation.kind);
        output::tell(&format!(
            "denied: {} {}\n",
            kind.as_str().unwrap_or_default(),
            output::printable(&violation.target)
        ));
    }
    match &reply.outcome {
        // A hint is a command to copy, which escaping would spoil.
        Err(error) if io::stdout().is_terminal() => output::fail(error, false),
        outcome => {
            output::print_text(&markdown(outcome), outcome.as_ref().map_or_else(|it| it.code.exit_status(), |_| 0))
        }
    }
}

fn list(shortcuts: Result<Vec<Shortcut>>, as_json: bool) -> ExitCode {
    let describe =
        |it: Shortcut| json!({ "name": format!("/{}", it.name), "skill": it.skill, "description": it.description });
    let row = |it: &Value| ["name", "skill", "description"].map(|key| it[key].as_str().unwrap_or_default().to_owned());
    output::report(shortcuts.map(|all| Vec::from_iter(all.into_iter().map(describe))), as_json, |all| {
        match all.is_empty() {
            true => "no project here has `commands`; any skill is a command too, as in \"/git-diff-stats .\"\n".into(),
            false => output::table(all.iter().map(row).collect()),
        }
    })
}

fn read_text(source: impl Read, what: &str) -> Result<String> {
    let invalid = |cause: String| Error::new(ErrorCode::InvalidInput, format!("cannot read {what}: {cause}"));
    let mut bytes = Vec::new();
    source.take(json::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| invalid(error.to_string()))?;
    if bytes.len() > json::MAX_BYTES {
        return Err(json::too_large("input"));
    }
    text::decode(&bytes).map(Into::into).map_err(invalid)
}

/// From the first of those programs that is installed and has a clipboard to ask.
fn read_clipboard() -> Result<String> {
    // A relative folder of PATH would find a program that the project brought along.
    let folders: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).filter(|it| it.is_absolute()).collect();
    for reader in CLIPBOARD_READERS {
        let Some(program) = folders.iter().map(|folder| folder.join(reader[0])).find(|it| it.is_file()) else {
            continue;
        };
        let started = Command::new(program)
            .args(&reader[1..])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let Ok(mut child) = started else { continue };
        let text = child.stdout.take().map(|output| read_text(output, "the clipboard")).transpose();
        if child.wait().is_ok_and(|status| status.success()) || text.is_err() {
            return text.map(Option::unwrap_or_default);
        }
    }
    Err(Error::new(
        ErrorCode::DependencyMissing,
        "cannot read the clipboard: wl-paste, xclip, xsel and powershell.exe are missing or failed",
    )
    .with_hint("Install one of them, and copy some text."))
}
