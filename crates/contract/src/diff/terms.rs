//! Changes outside the schemas: what the skill asks for, who may call it, and its settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::Bump::{Major, Minor, Patch};
use super::{Change, brief};
use crate::text::pointer_step;
use crate::{Contract, Ecosystem, Origin, Package, Permission, Protocol, Replies, SideEffects};

/// The keys of a serialised contract that are compared by their meaning, or are no part of it.
const NOT_SETTINGS: &str =
    "name version inputSchema outputSchema permissions requiresAuth sideEffects sandbox dependencies manifestFiles";

pub(super) fn changes(old: &Contract, new: &Contract) -> Vec<Change> {
    let mut changes: Vec<Change> = [permissions, packages, scopes, side_effects, settings]
        .into_iter()
        .flat_map(|compare| compare(old, new))
        .collect();
    if old.name != new.name {
        changes.push(Change::new(Major, "renamed", "/name", format!("from {} to {}", old.name, new.name)));
    }
    let returns_text = |contract: &Contract| matches!(contract.protocol, Protocol::Command { json_output: false, .. });
    if returns_text(old) != returns_text(new) && old.output_schema.is_none() {
        let when = if returns_text(new) { "now" } else { "no longer" };
        let message = format!("the result is {when} `{{stdout, stderr, exitCode}}`");
        changes.push(Change::new(Major, "output-widened", "/stdout", message));
    }
    fn outputs(contract: &Contract) -> Option<BTreeSet<&String>> {
        contract.workflow().filter(|workflow| workflow.result.is_none()).map(|it| it.outputs.keys().collect())
    }
    for gone in outputs(old).iter().flatten().filter(|name| outputs(new).is_some_and(|kept| !kept.contains(*name))) {
        changes.push(Change::new(Major, "output-widened", "/steps", format!("the result no longer has `{gone}`")));
    }
    let has_envelopes = |it: &Contract| it.replies == Replies::Envelope && it.protocol == Protocol::Stdio;
    for key in ["result", "error"].into_iter().filter(|_| has_envelopes(old) && has_envelopes(new)) {
        let names = |it: &Contract| it.output_schema.iter().flat_map(|schema| schema.fields()).any(|it| it.name == key);
        if !names(old) && names(new) {
            let message = format!("a reply with `{key}` is now the result itself, and no longer an envelope");
            changes.push(Change::new(Major, "output-widened", format!("/outputSchema/properties/{key}"), message));
        }
    }
    changes
}

fn permissions(old: &Contract, new: &Contract) -> Vec<Change> {
    let fields = new.input_schema.fields();
    let is_fallback = |name: &str| {
        [old, new].iter().filter_map(|it| it.fallback_skill()).any(|skill| crate::text::name_and_range(skill).0 == name)
    };
    let (old, new) = (old.asks(), new.asks());
    let added = Permission::beyond(&new, &old).filter(|asked| !old.iter().any(|held| is_narrower(asked, held)));
    let added = added.map(|it| (Major, "permission-added", "now", it));
    let removed = Permission::beyond(&old, &new).map(|it| match it {
        // Callers still pass that path, and it is no longer granted.
        Permission::ReadArgument(name) | Permission::WriteArgument(name)
            if fields.iter().any(|it| it.name == *name) =>
        {
            (Major, "input-narrowed", "no longer", it)
        }
        _ => (Patch, "permission-removed", "no longer", it),
    });
    let describe = |(bump, kind, when, permission): (_, _, _, &Permission)| {
        let place = match permission {
            Permission::Package(_) => return None,
            Permission::Setup(_) => "/setup",
            Permission::Call(name) if is_fallback(name) => "/fallback",
            Permission::Call(_) => "/calls",
            Permission::ReadArgument(_) | Permission::WriteArgument(_) => "/inputSchema",
            _ => "/sandbox",
        };
        Some(Change::new(bump, kind, place, format!("it {when} asks to {permission}")))
    };
    added.chain(removed).filter_map(describe).collect()
}

/// An install still asks about these, since naming a credential exactly grants it.
fn is_narrower(asked: &Permission, held: &Permission) -> bool {
    match (asked, held) {
        (Permission::Read(part), Permission::Read(all) | Permission::Write(all))
        | (Permission::Write(part), Permission::Write(all)) => {
            let [part, all] =
                [part, all].map(|path| path.trim_start_matches("./").trim_end_matches("/**/*").trim_end_matches("/**"));
            let is_all = matches!(all, "." | "" | "**") && !part.starts_with(['/', '~']);
            (is_all || !matches!(all, "" | "." | "**") && Path::new(part).starts_with(all))
                && part.split('/').all(|step| step != "..")
        }
        (Permission::Secret(bound), Permission::Secret(seen)) => bound.split('=').next() == Some(seen),
        _ => false,
    }
}

fn packages(old: &Contract, new: &Contract) -> Vec<Change> {
    /// The same name from a URL, or as an alias, is another package.
    fn identity(package: &Package) -> (Ecosystem, &str, &str) {
        let source = match &package.origin {
            Origin::Url(url) => url,
            Origin::Registry(alias) if alias.starts_with("npm:") => {
                alias.rsplit_once('@').filter(|(name, _)| *name != "npm:").map_or(alias.as_str(), |(name, _)| name)
            }
            Origin::Registry(_) | Origin::Archive(_) => "",
        };
        (package.ecosystem, &package.name, source)
    }
    let [old, new] = [old, new].map(|contract| {
        let mut spellings = BTreeMap::<_, BTreeSet<String>>::new();
        for package in &contract.dependencies.packages {
            spellings.entry(identity(package)).or_default().insert(package.spelt_for(None));
        }
        spellings
    });
    let listed = |spellings: &BTreeSet<String>| Vec::from_iter(spellings.iter().cloned()).join(", ");
    let describe = |package| {
        let (bump, kind, message) = match (old.get(package).map(listed), new.get(package).map(listed)) {
            (None, Some(new)) => (Minor, "package-added", format!("it now installs {new}")),
            (Some(old), None) => (Patch, "package-removed", format!("it no longer installs {old}")),
            (Some(old), Some(new)) if old != new => (Patch, "package-changed", format!("from {old} to {new}")),
            _ => return None,
        };
        Some(Change::new(bump, kind, "/runtimeDependencies", message))
    };
    old.keys().chain(new.keys()).filter_map(describe).collect()
}

fn scopes(old: &Contract, new: &Contract) -> Vec<Change> {
    let [old, new] = [old, new].map(|contract| {
        let held = contract.permissions.iter().map(|scope| ("/permissions", format!("the scope `{scope}`")));
        BTreeSet::from_iter(held.chain(contract.requires_auth.then(|| ("/requiresAuth", "to be known".into()))))
    });
    let added = new.difference(&old).map(|need| (Major, "scope-added", "now", need));
    let removed = old.difference(&new).map(|need| (Minor, "scope-removed", "no longer", need));
    (added.chain(removed))
        .map(|(bump, kind, when, (at, need))| Change::new(bump, kind, *at, format!("callers {when} need {need}")))
        .collect()
}

fn side_effects(old: &Contract, new: &Contract) -> Vec<Change> {
    let beyond = |these: &Contract, those: &Contract| match (&these.side_effects, &those.side_effects) {
        (SideEffects::Any(false), _) | (_, SideEffects::Any(true)) => Vec::new(),
        (SideEffects::Any(true), _) => vec!["any side effect".to_owned()],
        (SideEffects::Named(names), those) => (names.iter())
            .filter(|name| *name != "none" && !matches!(those, SideEffects::Named(known) if known.contains(name)))
            .map(|name| format!("the side effect `{name}`"))
            .collect(),
    };
    let added = beyond(new, old).into_iter().map(|effect| (Major, "side-effect-added", "now", effect));
    let removed = beyond(old, new).into_iter().map(|effect| (Patch, "side-effect-removed", "no longer", effect));
    (added.chain(removed))
        .map(|(bump, kind, when, effect)| Change::new(bump, kind, "/sideEffects", format!("it {when} has {effect}")))
        .collect()
}

fn settings(old: &Contract, new: &Contract) -> Vec<Change> {
    let [old, new] = [old, new].map(|contract| serde_json::to_value(contract).unwrap_or_default());
    let shown = |value: &Value| if value.is_null() { "none".into() } else { brief(value) };
    let keys = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|keys| keys.keys());
    keys.filter(|key| old[key] != new[key] && NOT_SETTINGS.split(' ').all(|other| other != *key))
        .map(|key| {
            let message = format!("from {} to {}", shown(&old[key]), shown(&new[key]));
            Change::new(Patch, "setting-changed", pointer_step(key), message)
        })
        .collect()
}
