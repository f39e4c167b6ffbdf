//! Ties a failure to the violation, limit or missing thing behind it.

use std::path::Path;

use skillcell_contract::{Error, ErrorCode, Violation, ViolationKind};
use skillcell_egress::Note;
use skillcell_sandbox::{Denial, View};

use super::{Violations, network};
use crate::interpreter::on_path;
use crate::last_words::LastWords;
use crate::missing;

impl Violations<'_> {
    /// Gives a failure the code of the violation or limit that caused it, judging by what the skill said.
    pub fn explain(&mut self, error: Error, log: &str, view: &View) -> Error {
        if error.code == ErrorCode::InvalidOutput && !error.message.ends_with("is empty") {
            return error;
        }
        let words = LastWords::new(&error, log);
        // Node's own codes, such as ENOENT, explain no more than an exit status does.
        let is_unexplained =
            matches!(error.code, ErrorCode::ExecutionFailed | ErrorCode::PermissionDenied | ErrorCode::InvalidOutput)
                || error.code.as_str().starts_with('E') && !error.code.as_str().contains('_');
        if is_unexplained && words.tell_of_exhaustion() {
            return Error { code: ErrorCode::ResourceExhausted, ..error };
        }
        let observed = self.list.len();
        self.add(&words.unobserved_denials(self.scope.surroundings.folder(), view), false);
        let lost_connection = is_unexplained && words.tell_of_lost_connection();
        let unreachable = network::last_failure(self.network_notes);
        let is_network = |violation: &&Violation| violation.kind == ViolationKind::Network;
        // A skill with a code of its own for a refused connection must name the port.
        let is_blamed =
            |port: &u16| lost_connection || words.tell_of_lost_connection() && words.name(&port.to_string());
        if let Some(port) = self.loopback_port.filter(|port| unreachable.is_none() && is_blamed(port)) {
            self.add(&[Denial::Network(format!("localhost:{port}"))], false);
        }
        let is_cause = |(index, violation): &(usize, &Violation)| {
            let host = network::host_and_port(&violation.target).0;
            *index >= observed || words.name(if is_network(violation) { host } else { &violation.target })
        };
        let mut causes: Vec<&Violation> =
            self.list.iter().enumerate().filter(is_cause).map(|(_, violation)| violation).collect();
        let may_be_missing = causes.is_empty() && (is_unexplained || error.code.as_str() == "ERR_DLOPEN_FAILED");
        if let Some(cause) = may_be_missing.then(|| missing::explain(&words, &self.sought, &self.launch.plan)).flatten()
        {
            return Error { details: error.details, ..cause };
        }
        if causes.is_empty() && lost_connection && unreachable.is_none() {
            causes.extend(self.list.iter().rfind(is_network));
        }
        if causes.is_empty() && is_unexplained && unreachable.is_none() {
            let fits =
                |last: &&Violation| words.fit_any_denial() || words.child_failed() && last.kind == ViolationKind::Exec;
            causes.extend(self.list.last().filter(fits));
        }
        let is_sealed = |cause: &Violation| {
            cause.kind == ViolationKind::Write
                && self.scope.contract.seal().is_some()
                && Path::new(&cause.target).starts_with(&self.scope.skill_folder)
        };
        match causes.last() {
            Some(last) if is_sealed(last) => {
                Error { details: error.details, remedy: Box::default(), ..denied(last, &[]) }
                    .with_hint(skillcell_policy::SEALED)
            }
            Some(last) => {
                let remedy = causes.iter().flat_map(|cause| denied(cause, self.network_notes).remedy).collect();
                Error { details: error.details, remedy, ..denied(last, self.network_notes) }
            }
            None if words.tell_of_missing_package()
                && (is_unexplained || error.code.as_str().ends_with("MODULE_NOT_FOUND")) =>
            {
                let error = Error { code: ErrorCode::DependencyMissing, ..error };
                match words.lines().find_map(|line| crate::packages::undeclared_package(line, self.scope)) {
                    Some(package) => {
                        let message = format!("the skill does not declare the package {package}: {}", error.message);
                        Error { message, ..error }.with_remedy(["--with", &package])
                    }
                    None => error.with_hint(crate::packages::missing_module_hint(self.scope)),
                }
            }
            // The skill saw only that its connection broke.
            None => match unreachable.filter(|_| error.hint.is_none()) {
                Some(what) => error.with_hint(format!("skillcell {what}.")),
                None => error,
            },
        }
    }
}

fn denied(Violation { kind, target, .. }: &Violation, network_notes: &[Note]) -> Error {
    let error = |code, action: &str| Error::new(code, format!("the skill is not allowed to {action} {target}"));
    match kind {
        ViolationKind::Read => error(ErrorCode::PermissionDenied, "read").with_remedy(["--allow-read", target]),
        ViolationKind::Write => error(ErrorCode::PermissionDenied, "write").with_remedy(["--allow-write", target]),
        ViolationKind::Exec => {
            let name = target.rsplit('/').next().unwrap_or(target);
            let real = |path: &Path| path.canonicalize().ok();
            let is_on_path = on_path(name.as_ref()).is_some_and(|found| real(&found) == real(target.as_ref()));
            error(ErrorCode::CommandNotAllowed, "run")
                .with_remedy(["--allow-command", if is_on_path { name } else { target }])
        }
        ViolationKind::Network => network::denied(target, network_notes),
    }
}
