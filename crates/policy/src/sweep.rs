//! After a call, moves aside the protected files that it created.

use std::collections::HashSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use skillcell_contract::{Error, Result, Violation, ViolationKind};
use skillcell_sandbox::resolve;

use crate::delivery::{in_folder, unique_name};
use crate::sensitive::{is_protected, name_of};
use crate::{git, search};

const ASIDE: &str = "skillcell-blocked-";

#[derive(Default)]
pub(crate) struct Sweep {
    pub writable_roots: Vec<PathBuf>,
    /// What was hidden or read-only during the call, so that neither it nor anything in it is the call's doing.
    pub guarded: HashSet<PathBuf>,
    /// Paths that a link or setting protects, and that did not exist before the call.
    pub absent: Vec<PathBuf>,
    /// What the user granted for writing, by its exact name.
    named: HashSet<PathBuf>,
    /// The protected folders on the way to those. Of a new one, only the named contents stay.
    on_the_way: HashSet<PathBuf>,
}

enum Verdict {
    /// It stays, with all that is in it.
    Leave,
    Enter,
    MoveAside,
}

impl Sweep {
    pub fn allow(&mut self, path: &Path) {
        let way = path.ancestors().skip(1).filter(|above| !above.exists());
        self.on_the_way.extend(
            way.filter(|above| above.ancestors().take_while(|part| !part.exists()).any(is_protected))
                .map(Path::to_owned),
        );
        self.named.insert(path.to_owned());
    }

    /// Sweeps the folders that the call wrote in place.
    pub fn run(&self, violations: &mut Vec<Violation>) -> Result<()> {
        let mut planted: Vec<PathBuf> = self.absent.iter().filter_map(|path| first_created(path)).collect();
        let mut pending = self.writable_roots.clone();
        let mut reopened = HashSet::new();
        let mut searched = Ok(());
        while let Some(folder) = pending.pop() {
            let walked = search::walk(&folder, |path, kind| match self.judge(path, kind.is_dir()) {
                Verdict::Leave => false,
                Verdict::Enter => kind.is_dir() && !git::is_object_store(path),
                Verdict::MoveAside => {
                    planted.push(path.to_owned());
                    false
                }
            });
            match walked {
                // A folder that its owner cannot list still works for git.
                Ok(unlisted) => pending.extend(
                    unlisted
                        .into_iter()
                        .filter(|folder| reopened.insert(folder.clone()) && open_to_owner(folder).is_ok()),
                ),
                Err(error) => searched = Err(error),
            }
        }
        move_all_aside(planted, violations).and(searched)
    }

    /// Sweeps outputs that have been moved into place.
    pub fn run_on<'a>(&self, paths: impl Iterator<Item = &'a Path>, violations: &mut Vec<Violation>) -> Result<()> {
        let is_planted = |path: &&Path| {
            let is_granted_whole = path.ancestors().any(|above| self.named.contains(above) && is_protected(above));
            !is_granted_whole && matches!(self.judge(path, path.is_dir()), Verdict::MoveAside)
        };
        move_all_aside(paths.filter(is_planted).map(Path::to_owned).collect(), violations)
    }

    fn judge(&self, path: &Path, is_folder: bool) -> Verdict {
        let (name, folder) = (name_of(path), path.parent().unwrap_or(path));
        let is_new_hook =
            || name_of(folder) == b"hooks" && !self.named.contains(folder) && git::is_control_file(folder);
        match name {
            _ if self.guarded.contains(path) || name.starts_with(ASIDE.as_bytes()) && !is_folder => Verdict::Leave,
            _ if self.named.contains(path) => {
                if is_protected(path) {
                    Verdict::Leave
                } else {
                    Verdict::Enter
                }
            }
            _ if is_folder && self.on_the_way.contains(path) => Verdict::Enter,
            _ if is_new_hook() && name.ends_with(b".sample") => Verdict::Enter,
            _ if is_new_hook() || self.on_the_way.contains(folder) => Verdict::MoveAside,
            _ if !is_protected(path) => Verdict::Enter,
            b"hooks" if is_folder => Verdict::Enter,
            b".git" | b"commondir"
                if git::config_behind_work_tree(path).is_some_and(|it| self.guarded.contains(&it)) =>
            {
                Verdict::Leave
            }
            b"config" if git::is_plain_config(path) => Verdict::Leave,
            _ => Verdict::MoveAside,
        }
    }
}

/// `path` if it now exists, or a link that now stands in its way.
fn first_created(path: &Path) -> Option<PathBuf> {
    let now = resolve(path).ok()?;
    now.trail.into_iter().next().map(|(link, _)| link).or(now.kind.map(|_| now.path))
}

fn open_to_owner(folder: &Path) -> io::Result<()> {
    let mode = folder.symlink_metadata().ok().filter(|entry| entry.is_dir()).map(|entry| entry.permissions().mode());
    std::fs::set_permissions(folder, Permissions::from_mode(mode.ok_or(io::ErrorKind::NotADirectory)? | 0o700))
}

/// Goes on past a failure, and returns the last.
fn move_all_aside(paths: Vec<PathBuf>, violations: &mut Vec<Violation>) -> Result<()> {
    let mut outcome = Ok(());
    // One may have gone with the folder around it.
    for path in paths.iter().filter(|path| path.symlink_metadata().is_ok()) {
        let attempt = || {
            // Not a suffix on the name, which could be too long or still match.
            let aside = unique_name(ASIDE);
            in_folder(path, |folder, name| Ok(rustix::fs::renameat(folder, name, folder, &aside)?))?;
            Ok(path.with_file_name(aside).display().to_string())
        };
        let moved =
            attempt().or_else(|_: io::Error| open_to_owner(path.parent().unwrap_or(path)).and_then(|()| attempt()));
        violations.push(Violation {
            moved_to: moved.as_ref().ok().cloned(),
            ..Violation::new(ViolationKind::Write, path.display())
        });
        if let Err(error) = moved {
            outcome =
                Err(Error::unexpected(format_args!("move aside {}, which the call created", path.display()), error));
        }
    }
    outcome
}
