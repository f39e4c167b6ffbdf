//! Finds the skills in folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::{Error, ErrorCode, has_own_manifest, is_listed_manifest};

use super::cores::on_all_cores;
use super::index::Record;
use super::tree::is_bulk;

/// Enough for `plugins/NAME/skills/NAME`.
const MAX_DEPTH: usize = 4;
const MAX_PLACES: usize = 100_000;

/// What earlier searches read, by the path where it was found.
pub(super) type Known<'a> = HashMap<&'a Path, &'a Arc<Record>>;

/// A file or folder that was looked at.
pub(super) struct Place {
    pub path: PathBuf,
    /// `None` if it is no skill.
    pub skill: Option<Result<Arc<Record>, Error>>,
    /// Whether it was taken for a folder of skills.
    pub is_searched: bool,
    inside: Vec<PathBuf>,
}

/// Shallow places first, and then by name. `home` is passed over, since callers can put files there.
pub(super) fn search(root: &Path, home: &Path, known: &Known<'_>) -> Vec<Place> {
    let (mut places, mut level) = (Vec::new(), vec![root.to_owned()]);
    for depth in 0..=MAX_DEPTH {
        if places.len() + level.len() > MAX_PLACES {
            let message = format!("the search of {} stopped at the limit of {MAX_PLACES} folders", root.display());
            let error = Error::new(ErrorCode::ResourceExhausted, message).with_hint("Name the folders of skills.");
            places.push(Place {
                path: root.to_owned(),
                skill: Some(Err(error)),
                is_searched: true,
                inside: Vec::new(),
            });
            break;
        }
        let mut found = on_all_cores(&level, |path| examine(path, depth, known));
        level =
            found.iter_mut().flat_map(|place| std::mem::take(&mut place.inside)).filter(|path| path != home).collect();
        places.append(&mut found);
    }
    places
}

pub(super) fn read_unless_known(path: &Path, alias: Option<&str>, known: &Known<'_>) -> Result<Arc<Record>, Error> {
    let current = known.get(path).filter(|record| record.is_current()).map(|record| Arc::clone(record));
    current.map_or_else(|| Record::read(path, alias).map(Arc::new), Ok)
}

fn examine(path: &Path, depth: usize, known: &Known<'_>) -> Place {
    let skill = read_unless_known(path, None, known);
    // A `manifest.json` that is no skill's may well belong to a project that has skills in it.
    let is_searched = skill.is_err() && path.is_dir() && !has_own_manifest(path);
    let is_absent = skill.as_ref().is_err_and(|error| error.code == ErrorCode::SkillNotFound);
    let mut skill = (!(is_absent && is_searched)).then_some(skill);
    let mut inside = Vec::new();
    if is_searched && depth < MAX_DEPTH {
        match candidates(path) {
            Ok(candidates) => inside = candidates,
            Err(error) => skill = Some(Err(Error::unexpected(format_args!("list {}", path.display()), error))),
        }
    } else if depth == 0 {
        inside.extend(Some(path.join("skills")).filter(|folder| folder.is_dir()));
    }
    Place { path: path.to_owned(), skill, is_searched, inside }
}

fn candidates(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        let is_folder = kind.is_dir() || kind.is_symlink() && path.is_dir();
        let is_candidate =
            if is_folder { !is_bulk(&path) || has_own_manifest(&path) } else { is_listed_manifest(&path) };
        if is_candidate && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(path);
        }
    }
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}
