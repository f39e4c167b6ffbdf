//! Lists the files of each bundled skill, for `src/bundled.rs` to include.

use std::path::{Path, PathBuf};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let found = folder.read_dir().expect("the folder is part of the crate").flatten();
    let is_source = |name: &str| !name.starts_with('.') && name != "__pycache__";
    let mut paths: Vec<_> =
        found.filter(|it| is_source(&it.file_name().to_string_lossy())).map(|it| it.path()).collect();
    paths.sort();
    paths
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() { entries(&path).into_iter().flat_map(files).collect() } else { vec![path] }
}

fn main() {
    println!("cargo::rerun-if-changed=skills");
    let mut table = String::from("&[\n");
    for skill in entries(Path::new("skills")) {
        table += &format!("({:?}, &[\n", skill.file_name().expect("an entry has a name"));
        for file in files(skill.clone()) {
            let name = file.strip_prefix(&skill).expect("it was found there");
            table += &format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {file:?}))),\n");
        }
        table += "]),\n";
    }
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets it");
    std::fs::write(Path::new(&folder).join("bundled.rs"), table + "]").expect("cargo's own folder can be written");
}
