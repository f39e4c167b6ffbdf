//! What an installation would change, as the user is shown it.

use std::fmt;

use semver::Version;
use serde::Serialize;
use skillcell_contract::{Permission, text};
use skillcell_store::{Attestation, Facts, LeftOut, Provenance, short};

use crate::Skipped;

#[derive(Default)]
pub struct Plan {
    /// A project's publishers that the user has yet to accept: their ids and names.
    pub publishers: Vec<(String, String)>,
    /// What the sources have that is not installed.
    pub skipped: Vec<Skipped>,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub name: String,
    pub version: Version,
    /// What the name meant before.
    pub previous: Option<Version>,
    /// What it means afterwards, which can be a higher version.
    pub current: Version,
    pub changed: bool,
    pub digest: Option<String>,
    pub publisher: Option<String>,
    pub source: String,
    pub attestation: Option<Attestation>,
    pub added: Vec<Permission>,
    pub removed: Vec<Permission>,
    pub kept: Vec<Permission>,
    /// The flags that `grant` has stored for its source.
    pub granted: Vec<String>,
    /// Of a folder.
    pub left_out: Vec<LeftOut>,
    /// Of an unsigned skill.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
    pub warnings: Vec<String>,
    pub hidden_characters: Vec<String>,
    #[serde(skip)]
    pub is_new_content: bool,
    /// The time and memory of a skill that has no contract.
    #[serde(skip)]
    pub(crate) script_limits: Option<(u32, u32)>,
    #[serde(skip)]
    pub(crate) signer: Option<String>,
    /// What takes approval, and is not among the added permissions.
    #[serde(skip)]
    pub(crate) also_needs: Vec<String>,
    #[serde(skip)]
    pub(crate) takes_approval: bool,
}

impl Plan {
    pub(crate) fn takes_approval(&self) -> bool {
        !self.publishers.is_empty() || self.steps.iter().any(|step| step.takes_approval)
    }
}

/// Safe for a terminal. It leaves out the skills that do not change.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trusts = |(id, name): &(String, String)| format!("This project trusts {name}, whose key is {id}");
        let steps = Vec::from_iter(self.steps.iter().filter(|step| step.changed || step.takes_approval));
        let groups = steps.chunk_by(|a, b| a.group().is_some() && a.group() == b.group());
        let lines =
            groups.flat_map(|group| if group[0].group().is_some() { lines_of_group(group) } else { group[0].lines() });
        let before = self.skipped.iter().map(Skipped::to_string).chain(self.publishers.iter().map(trusts));
        before.chain(lines).try_for_each(|line| writeln!(f, "{}", text::printable(&line)))
    }
}

/// New skills with no contract, from one source. What they all ask for is shown once.
fn lines_of_group(steps: &[&Step]) -> Vec<String> {
    let (first, names) = (steps[0], Vec::from_iter(steps.iter().map(|step| step.name.as_str())).join(", "));
    let heading = match (steps.len(), &first.provenance) {
        (count @ 2.., Some(found)) => {
            format!("{count} skills, from {}{}: {names}. Each asks to:", found.source, first.pinning())
        }
        _ => format!("{names}, from {}{}", first.source, first.pinning()),
    };
    let (time, memory) = first.script_limits.unwrap_or_default();
    let mut lines = vec![
        heading,
        "  + read and write the workspace".into(),
        "  + run the system's programs".into(),
        format!("    no network and no secrets; {} minutes and {} GiB for a run", time / 60_000, memory >> 10),
    ];
    for step in steps {
        let added = step.added.iter().filter(|added| !is_usual(added));
        let own = Vec::from_iter(added.map(|added| format!("  + {added}")).chain(step.remarks()));
        lines.extend((steps.len() > 1 && !own.is_empty()).then(|| format!("{}:", step.name)));
        lines.extend(own);
    }
    lines
}

fn is_usual(permission: &Permission) -> bool {
    matches!(permission, Permission::Write(_) | Permission::Command(_) | Permission::ReadArgument(_))
}

impl Step {
    /// The source, if it is shown among others from there.
    fn group(&self) -> Option<&str> {
        let is_new = self.script_limits.is_some() && self.added.iter().any(is_usual);
        self.provenance.as_ref().filter(|_| is_new).map(|found| found.source.as_str())
    }

    fn pinning(&self) -> String {
        let commit = self.provenance.as_ref().and_then(|found| found.commit.as_ref());
        let at = commit.map(|commit| format!(" at {}", &commit[..commit.len().min(12)])).unwrap_or_default();
        match (&self.signer, &self.provenance) {
            (Some(signer), _) => format!(", signed by {signer}"),
            (None, Some(_)) => format!("{at}, unsigned"),
            (None, None) => String::new(),
        }
    }

    fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.also_needs.iter().map(|need| format!("  + {need}")));
        lines.extend(self.granted.iter().map(|flag| format!("    granted earlier: {flag}")));
        lines.extend(self.left_out.iter().filter(|it| it.is_notable()).take(20).map(|it| format!("  {it}")));
        lines.extend(self.warnings.iter().take(20).map(|warning| format!("  warning: {warning}")));
        lines.extend(self.hidden_characters.iter().map(|found| format!("  ! hidden characters in {found}")));
        lines
    }

    fn lines(&self) -> Vec<String> {
        let Self { name, version, source, .. } = self;
        let before = self.previous.iter().filter(|it| *it != version).map(|it| format!("{it} -> ")).collect::<String>();
        let version = if self.script_limits.is_some() && self.signer.is_none() {
            String::new()
        } else {
            format!(" {before}{version}")
        };
        let mut lines = vec![format!("{name}{version}, from {source}{}", self.pinning())];
        if let Some(Attestation { signer, facts: Facts { commit, build, coverage } }) = &self.attestation {
            let facts =
                [commit.as_ref().map(|it| format!("commit {it}")), build.as_ref().map(|it| format!("build {it}"))];
            let facts = facts.into_iter().chain([coverage.as_ref().map(|it| format!("coverage {it}%"))]).flatten();
            lines.push(format!("  attested by {}: {}", short(signer), Vec::from_iter(facts).join(", ")));
        }
        lines.extend(self.added.iter().map(|permission| format!("  + {permission}")));
        lines.extend(self.removed.iter().map(|permission| format!("  - {permission}")));
        let kept = self.kept.iter().map(Permission::to_string).filter(|kept| !self.also_needs.contains(kept));
        lines.extend(kept.map(|permission| format!("    {permission}")));
        lines.extend(self.remarks());
        lines
    }
}
