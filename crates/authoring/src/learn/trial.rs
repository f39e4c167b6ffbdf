//! One round of samples, and what its violations teach. A trial adds only what cannot have a real effect: commands,
//! which stay confined, files of the scratch workspace, and hosts that are not really reached.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use skillcell_contract::{Contract, Destination, PathAccess, Permission, Result, Sandbox, Violation, ViolationKind};
use skillcell_policy::{is_credential, search_path};

use super::Lesson;
use crate::Tester;
use crate::cases::Case;
use crate::scratch::{below, spelt};
use crate::tester::Seen;

/// More files than this in one folder stand for the folder.
const MAX_SIBLINGS: usize = 4;

/// All that can be seen of how each sample went.
pub(super) type Print = Vec<(Result<Value, String>, Vec<Violation>, Vec<String>, BTreeSet<PathBuf>)>;

pub(crate) fn add_to(sandbox: &mut Sandbox, permission: &Permission) {
    match permission.clone() {
        Permission::Read(path) => sandbox.allowed_read_paths.push(path),
        Permission::Write(path) => sandbox.allowed_write_paths.push(path),
        Permission::Command(name) => sandbox.allowed_commands.push(name),
        Permission::Net(host) => sandbox.allowed_network.push(host),
        Permission::Env(name) => sandbox.env.push(name),
        Permission::Secret(secret) => sandbox.secrets.extend(secret.parse()),
        _ => {}
    }
}

/// Those that a sample can be seen to do without.
pub(super) fn observable(sandbox: &Sandbox) -> Vec<Permission> {
    let reads = sandbox.allowed_read_paths.iter().cloned().map(Permission::Read);
    let writes = sandbox.allowed_write_paths.iter().cloned().map(Permission::Write);
    let commands = sandbox.allowed_commands.iter().cloned().map(Permission::Command);
    reads.chain(writes).chain(commands).chain(sandbox.allowed_network.iter().cloned().map(Permission::Net)).collect()
}

/// The top-level field whose value, or one of whose items, is that path.
pub(super) fn field_naming(input: &Value, name: &Path) -> Option<String> {
    let names_it = |value: &Value| {
        value
            .as_str()
            .filter(|text| !text.is_empty())
            .and_then(|text| below(text.as_ref()))
            .is_some_and(|path| path == name)
    };
    let mut fields = input.as_object().into_iter().flatten();
    fields
        .find(|(_, value)| names_it(value) || value.as_array().is_some_and(|items| items.iter().any(names_it)))
        .map(|(field, _)| field.clone())
}

impl Tester<'_> {
    pub(super) fn reaches_out(&self) -> bool {
        self.is_live || self.user.grants.reach_network()
    }

    /// A real host gets each distinct request once, however many rounds there are.
    pub(super) fn round(&self, lesson: &Lesson, cases: &mut [Case], print: &mut Print) -> Result<Vec<Seen>> {
        print.clear();
        let run = |case: &mut Case| {
            let mut setting = self.setting(&case.given, &case.exchanges(), self.reaches_out(), |skill| {
                let (kept, sandbox) = (observable(&skill.sandbox), &mut skill.sandbox);
                [&mut sandbox.allowed_read_paths, &mut sandbox.allowed_write_paths, &mut sandbox.allowed_commands]
                    .into_iter()
                    .for_each(Vec::clear);
                sandbox.allowed_network.clear();
                let kept = kept.iter().filter(|permission| !lesson.removed.contains(permission));
                kept.chain(lesson.added.difference(&lesson.untried))
                    .chain(&lesson.of_fields)
                    .for_each(|permission| add_to(sandbox, permission));
                self.withhold_outside_writes(&mut sandbox.allowed_write_paths);
                (skill.retry, skill.fallback) = (None, None);
            })?;
            setting.may_write_outside = false;
            self.lay(&case.given.files)?;
            let seen = self.call(self.harness, &setting, &case.input)?;
            case.recorded.append(&mut setting.tape.state().recorded);
            let outcome = seen.outcome.clone().map_err(|error| error.code.as_str().to_owned());
            print.push((outcome, seen.meta.violations.clone(), seen.missed.clone(), self.scratch.names()));
            Ok(seen)
        };
        cases.iter_mut().map(run).collect()
    }

    pub(super) fn take_in(
        &self,
        contract: &Contract,
        violation: &Violation,
        case: &mut Case,
        lesson: &mut Lesson,
    ) -> Result<()> {
        let target = Path::new(&violation.target);
        let is_own = contract.files.parts().iter().any(|part| target.starts_with(part))
            || target.starts_with(self.harness.home());
        match violation.kind {
            ViolationKind::Exec => {
                let name =
                    target.file_name().filter(|name| search_path().iter().any(|folder| folder.join(name).is_file()));
                lesson.added.extend(name.map(|name| Permission::Command(name.to_string_lossy().into())));
            }
            ViolationKind::Network => {
                let host = violation.target.parse::<Destination>().ok().filter(|_| !violation.target.contains('*'));
                let host = host.map(|host| {
                    Permission::Net(Destination { port: host.port.filter(|port| ![80, 443].contains(port)), ..host })
                });
                lesson.untried.extend(host.clone().filter(|_| self.reaches_out()));
                lesson.added.extend(host);
            }
            _ if is_own || violation.moved_to.is_some() || target.ancestors().any(is_credential) => {}
            ViolationKind::Read => self.take_in_file(contract, target, PathAccess::Read, case, lesson)?,
            ViolationKind::Write => self.take_in_file(contract, target, PathAccess::Write, case, lesson)?,
        }
        Ok(())
    }

    fn take_in_file(
        &self,
        contract: &Contract,
        target: &Path,
        access: PathAccess,
        case: &mut Case,
        lesson: &mut Lesson,
    ) -> Result<()> {
        let to = |path: &Path| {
            if access == PathAccess::Read { Permission::Read(spelt(path)) } else { Permission::Write(spelt(path)) }
        };
        let (files, is_scratch) = (&mut case.given.files, target.starts_with(&self.scratch.root));
        let in_origin =
            files.shadowed.as_ref().and_then(|origin| target.strip_prefix(origin).ok()).filter(|_| !is_scratch);
        // If a copy did not help, the code has the real file's full path in it.
        let is_new = |name: &&Path| !lesson.added.contains(&to(name)) && !lesson.of_fields.contains(&to(name));
        let Some(name) = target.strip_prefix(&self.scratch.workspace).ok().or(in_origin.filter(is_new)) else {
            let in_home =
                std::env::home_dir().and_then(|home| Some(Path::new("~").join(target.strip_prefix(home).ok()?)));
            let permission = to(in_home.as_deref().unwrap_or(target));
            let declared = self.withhold_outside_writes(&mut contract.sandbox.allowed_write_paths.clone());
            lesson.added.extend(
                (!is_scratch && !declared.iter().any(|start| target.starts_with(start))).then(|| permission.clone()),
            );
            lesson.untried.insert(permission);
            return Ok(());
        };
        match (is_scratch, access == PathAccess::Write && !target.is_file()) {
            (true, _) => {}
            (false, true) => target
                .ancestors()
                .zip(name.ancestors())
                .find(|(real, _)| real.is_dir())
                .map_or(Ok(()), |(_, folder)| files.add(folder, None))?,
            (false, false) => self.copy(files, target, name)?,
        }
        if let Some(field) = field_naming(&case.input, name) {
            let most = lesson.path_fields.entry(field).or_insert(access);
            *most = access.max(*most);
            lesson.of_fields.insert(to(name));
            return Ok(());
        }
        let is_sibling = |other: &&Permission| match (other, access) {
            (Permission::Read(path), PathAccess::Read) | (Permission::Write(path), PathAccess::Write) => {
                Path::new(path).parent() == name.parent()
            }
            _ => false,
        };
        let folder = name.parent().filter(|_| lesson.added.iter().filter(is_sibling).count() >= MAX_SIBLINGS);
        lesson.added.insert(to(folder.unwrap_or(name)));
        Ok(())
    }
}
