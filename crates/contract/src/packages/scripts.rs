//! The packages of a skill that has no manifest to name them.

use std::path::Path;

use super::{Dependencies, Ecosystem};
use crate::script::interpreter_by_extension;
use crate::{Result, RuntimeKind, SkillFiles};

const USUAL_FOLDERS: [&str; 2] = ["", "scripts"];

impl Dependencies {
    /// All that its usual scripts need. A file that cannot be read fails only the scripts that need it.
    pub(crate) fn of_all_scripts(files: &SkillFiles) -> Self {
        let mut all = Self::in_folders(files, &USUAL_FOLDERS.map(Path::new), None).unwrap_or_default();
        let (shared, mut ecosystems) = (all.clone(), Vec::from_iter(all.packages.iter().map(|it| it.ecosystem)));
        for script in files.usual_scripts() {
            let ecosystem =
                interpreter_by_extension(&script).and_then(RuntimeKind::of_interpreter).and_then(Ecosystem::of);
            ecosystems.extend(ecosystem);
            let mut own = shared.clone();
            if ecosystem == Some(Ecosystem::Python) && own.read_script_block(files, &script).is_ok() {
                own.packages.retain(|package| !all.packages.contains(package));
                all.packages.append(&mut own.packages);
            }
        }
        all.python_version = None;
        all.usual = ecosystems.first().copied().filter(|first| ecosystems.iter().all(|other| other == first));
        all
    }

    pub(crate) fn of_script(files: &SkillFiles, script: &Path, runtime: RuntimeKind) -> Result<Self> {
        let mut folders = USUAL_FOLDERS.map(Path::new).to_vec();
        folders.extend(script.parent().filter(|beside| !USUAL_FOLDERS.iter().any(|usual| beside == usual)));
        let mut all = Self::in_folders(files, &folders, Ecosystem::of(runtime))?;
        if runtime == RuntimeKind::Python {
            all.read_script_block(files, script)?;
        }
        Ok(all)
    }

    fn in_folders(files: &SkillFiles, folders: &[&Path], needed: Option<Ecosystem>) -> Result<Self> {
        let mut all = Self::default();
        for (folder, ecosystem) in folders.iter().flat_map(|it| [(*it, Ecosystem::Npm), (*it, Ecosystem::Python)]) {
            let read = all.read_files(files, &[folder], &[ecosystem], None);
            if needed == Some(ecosystem) {
                read?;
            }
        }
        Ok(all)
    }
}
