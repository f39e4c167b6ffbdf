//! The skills that are built into the program.

use skillcell_contract::EmbeddedFiles;

macro_rules! skill {
    ($name:literal: $($file:literal),*) => {
        ($name, &[$(($file, include_bytes!(concat!("../skills/", $name, "/", $file)))),*])
    };
}

pub(crate) const SKILLS: &[(&str, EmbeddedFiles)] =
    &[skill!("git-diff-stats": "skill.yaml", "main.py", "OWNERS", "test/errors.yaml")];
