//! `skillcell install`, `uninstall` and `rollback`.

use std::process::ExitCode;

use clap::Args;
use skillcell_contract::Result;
use skillcell_gateway::LogPrinter;
use skillcell_harness::Harness;
use skillcell_installer::{Available, Installer, Options, Plan, Removed, Step};

use crate::{output, prompt};

#[derive(Args)]
pub struct InstallArguments {
    /// A folder, an archive, `owner/repo[/path][@skill][#ref]`, a git URL, a site, or `name[@range]` in a registry.
    /// With none, installs what the project's lock pins
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Follow the folder's edits, rather than install a signed copy
    #[arg(short, long, requires = "sources")]
    editable: bool,
    /// Show the skills that the source has, and install nothing
    #[arg(short, long, requires = "sources", conflicts_with_all = ["editable", "alias"])]
    list: bool,
    /// Take only this skill of the source, by its name or path
    #[arg(
        short,
        long = "skill",
        value_name = "NAME",
        value_delimiter = ',',
        requires = "sources",
        conflicts_with = "editable"
    )]
    skills: Vec<String>,
    /// Install the one skill under another name
    #[arg(long = "as", value_name = "NAME", requires = "sources", conflicts_with = "editable")]
    alias: Option<String>,
    /// Fail rather than change skills.lock
    #[arg(long, conflicts_with_all = ["sources", "global"])]
    locked: bool,
    #[command(flatten)]
    changing: Changing,
}

#[derive(Args)]
pub struct UninstallArguments {
    /// With a range, only the versions that it matches
    #[arg(value_name = "NAME[@RANGE]", required = true)]
    skills: Vec<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct RollbackArguments {
    /// With a range, back to the highest version that it matches
    #[arg(value_name = "NAME[@RANGE]")]
    skill: String,
    /// Approve what that version asks for, if it is no longer approved
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Place {
    /// Act on your own skills, even in a project
    #[arg(short, long)]
    pub global: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

// The flags that `install` and `update` share.
#[derive(Args)]
pub struct Changing {
    /// The registry to use [default: $SKILLCELL_REGISTRY, the project's, then yours]
    #[arg(long, value_name = "NAME|ADDRESS")]
    registry: Option<String>,
    /// Approve what the skills ask for, without a prompt. It never overrides a signature
    #[arg(short, long)]
    pub yes: bool,
    /// Take the place of an installed skill of the same name from another publisher
    #[arg(long)]
    replace: bool,
    /// Install without calling the skill's health check
    #[arg(long)]
    skip_health_check: bool,
    #[command(flatten)]
    pub place: Place,
}

impl Place {
    pub fn options(&self) -> Options {
        Options { is_global: self.global, ..Options::default() }
    }
}

impl Changing {
    pub fn options(&self) -> Options {
        let registry = self.registry.clone();
        Options {
            registry,
            may_replace: self.replace,
            skips_health_check: self.skip_health_check,
            ..self.place.options()
        }
    }
}

/// Who answers when a plan takes approval.
#[derive(Clone, Copy)]
pub enum Approver {
    Flag,
    Person,
    Nobody,
}

impl Approver {
    pub fn unless(self, yes: bool) -> Self {
        if yes { Self::Flag } else { self }
    }
}

/// Shows the plan once: before the question if there is one, and otherwise when it is done.
pub fn change(
    harness: &Harness,
    options: Options,
    approver: Approver,
    act: impl FnOnce(&Installer<'_>) -> Result<Plan>,
) -> Result<Plan> {
    change_many(harness, options, approver, |installer, show| show(act(installer)))
}

/// `act` passes the outcome of each plan through its second argument, before it starts on the next.
pub fn change_many<T>(
    harness: &Harness,
    options: Options,
    approver: Approver,
    act: impl FnOnce(&mut Installer<'_>, &dyn Fn(Result<Plan>) -> Result<Plan>) -> T,
) -> T {
    // Each package of a plan is held by a descriptor.
    crate::gateway::allow_many_files();
    let (logs, is_shown) = (LogPrinter::default(), std::cell::Cell::new(false));
    let confirm = |plan: &Plan| {
        output::tell(&plan.to_string());
        is_shown.set(true);
        match approver {
            Approver::Person => prompt::confirm("Allow this from now on?", None),
            other => Ok(matches!(other, Approver::Flag)),
        }
    };
    let on_log = |meta: &_, line: &_| logs.print(meta, line);
    let mut installer = Installer::new(harness, options);
    installer.confirm = &confirm;
    installer.on_log = &on_log;
    act(&mut installer, &|plan| {
        logs.flush(std::time::Duration::MAX);
        let was_shown = is_shown.take();
        plan.inspect(|plan| {
            if !was_shown {
                output::tell(&plan.to_string());
            }
        })
    })
}

pub fn describe(step: &Step) -> String {
    let Step { name, version, current, .. } = step;
    let done = match &step.previous {
        None if step.provenance.is_some() => format!("installed {name}"),
        Some(_) if step.provenance.is_some() && step.is_new_content => format!("updated {name}"),
        _ if step.provenance.is_some() => format!("{name} is installed already"),
        _ if !step.changed => format!("{name} {version} is installed already"),
        Some(previous) if previous < version && current == version => {
            format!("updated {name} from {previous} to {version}")
        }
        _ => format!("installed {name} {version}"),
    };
    match (current == version, current > version) {
        (true, _) => done + "\n",
        (_, true) => {
            format!("{done}; `{name}` alone still means {current}, until `skillcell rollback {name}@{version}`\n")
        }
        _ => format!("{done}; `{name}` alone still means {current}\n"),
    }
}

pub fn install(harness: &Harness, arguments: &InstallArguments) -> ExitCode {
    let InstallArguments { sources, editable, list, skills, alias, locked, changing } = arguments;
    let options = Options { skills: skills.clone(), alias: alias.clone(), ..changing.options() };
    if *list {
        return list_available(&Installer::new(harness, options), sources, changing.place.json);
    }
    let plan = change(harness, options, Approver::Person.unless(changing.yes), |installer| {
        if sources.is_empty() { installer.reproduce(*locked) } else { installer.install(sources, *editable) }
    });
    output::report(plan.map(|plan| plan.steps), changing.place.json, |steps| match &steps[..] {
        [] => "the project has no skills\n".into(),
        steps => steps.iter().map(describe).collect(),
    })
}

fn list_available(installer: &Installer<'_>, sources: &[String], as_json: bool) -> ExitCode {
    let of_source = |source: &String| {
        let (available, skipped) = installer.available(source)?;
        skipped.iter().for_each(|skipped| output::tell(&(output::printable(&skipped.to_string()) + "\n")));
        Ok(available)
    };
    let all =
        sources.iter().map(of_source).collect::<Result<Vec<_>>>().map(|all| Vec::from_iter(all.into_iter().flatten()));
    let row = |it: &Available| [it.name.clone(), it.path.clone(), output::summary(&it.description)];
    output::report(all, as_json, |all| output::table(all.iter().map(row).collect()))
}

pub fn uninstall(harness: &Harness, UninstallArguments { skills, place }: &UninstallArguments) -> ExitCode {
    let line = |Removed { name, versions }: &Removed| {
        format!(
            "uninstalled {name}{}\n",
            Vec::from_iter(versions.iter().map(|version| format!(" {version}"))).join(",")
        )
    };
    let mut removed = Vec::new();
    let outcome = skills
        .iter()
        .try_for_each(|skill| Installer::new(harness, place.options()).uninstall(skill).map(|it| removed.push(it)));
    let text: String = removed.iter().map(line).collect();
    output::report(outcome.map(|()| removed).inspect_err(|_| output::tell(&text)), place.json, |_| text.clone())
}

pub fn rollback(harness: &Harness, RollbackArguments { skill, yes, place }: &RollbackArguments) -> ExitCode {
    let plan = change(harness, place.options(), Approver::Person.unless(*yes), |it| it.roll_back(skill));
    output::report(plan.map(|plan| plan.steps), place.json, |steps| {
        steps.iter().map(|step| format!("rolled {} back to {}\n", step.name, step.version)).collect()
    })
}
