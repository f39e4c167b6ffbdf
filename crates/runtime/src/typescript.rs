//! TypeScript skills. The helper compiles all of a skill's sources into one file, which `typescript.cjs` loads from.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::OFlags;
use serde_json::json;
use skillcell_contract::{Error, ErrorCode, Result, RuntimeKind, Stamp, text};
use skillcell_policy::Scope;
use skillcell_sandbox::{Access, Cancel, Node, OWN_FOLDER, View};

use crate::Interpreters;
use crate::compiled::Cache;
use crate::helper::{Compiler, show};

/// The option that makes Node load TypeScript. It runs nothing of the skill's.
pub(crate) const OPTION: &str = "--require=/.skillcell/typescript.cjs";
const COMPILER: Compiler =
    Compiler { language: "TypeScript", library: "skillcell_typescript", arguments: &["__typescript"], magic: b"ts1 " };
const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;
/// Larger JavaScript is a bundle, which Node loads as it is.
const MAX_JAVASCRIPT_BYTES: u64 = 1 << 20;
/// What a `#!` line may have Node load for the job that is done here.
const LOADERS: [&str; 5] = ["tsx", "ts-node", "jiti", "esbuild-register", "@swc-node"];

/// The files and folders that a launch was made from. Empty for a skill that is not in TypeScript.
#[derive(Default)]
pub(crate) struct Sources {
    files: BTreeMap<PathBuf, Stamp>,
    others: Vec<(PathBuf, Option<Stamp>)>,
    bytes: u64,
    /// One of them changed so lately that another change might not show.
    is_fresh: bool,
}

/// Has Node, which is `arguments` with its options, load the skill's TypeScript.
pub(crate) fn prepare(
    scope: &Scope<'_>,
    interpreters: &Interpreters,
    cancel: Option<&Cancel>,
    arguments: &mut Vec<OsString>,
    view: &mut View,
) -> Result<Sources> {
    let entry = scope.contract.program.entry_point().filter(|entry| is_typescript(entry));
    let Some(entry) = entry.filter(|_| scope.contract.runtime.kind == RuntimeKind::Node) else {
        return Ok(Sources::default());
    };
    let (root, began) = (&scope.skill_folder, SystemTime::now());
    let mut sources = Sources::find(scope, &root.join(entry))?;
    let is_settled = sources.files.values().all(|stamp| stamp.is_settled(began));
    sources.is_fresh =
        !is_settled || sources.others.iter().flat_map(|(_, stamp)| stamp).any(|it| !it.is_settled(began));

    let read = || {
        let named = sources.files.keys().filter_map(|path| Some((path.strip_prefix(root).ok()?.to_str()?, path)));
        let files = named.map(|(name, path)| Ok((name, read(path)?))).collect::<Result<BTreeMap<_, _>>>()?;
        Ok(json!({ "entry": entry.to_string_lossy(), "files": files }).to_string().into_bytes())
    };
    let invalid = |problem: &str| Error::new(ErrorCode::InvalidManifest, problem).with_hint("Correct that file.");
    let cache = Cache { folder: &interpreters.compiled("typescript"), extension: "code", cancel };
    let stamps = format!("{entry:?} {:?}", sources.files);
    let compiled = cache.get(&stamps, is_settled, read, |project| COMPILER.run(project, cancel, invalid))?;
    let compiled = PathBuf::from(show(&compiled, Access::READ, view)?);

    let own = Path::new(OWN_FOLDER);
    let settings = json!({ "root": root.to_string_lossy(), "compiled": compiled.to_string_lossy() });
    view.add(own.join("typescript.json"), Node::File(settings.to_string().into_bytes().into()));
    view.add(own.join("typescript.cjs"), Node::File(include_bytes!("../shims/typescript.cjs").into()));
    remove_loaders(arguments);
    arguments.push(OPTION.into());
    // The cache may be deleted at any time.
    sources.watch(compiled);
    Ok(sources)
}

fn is_typescript(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ["ts", "mts", "cts", "tsx"].iter().any(|known| ending == *known))
}

/// Removes the options that would have something else compile TypeScript.
fn remove_loaders(arguments: &mut Vec<OsString>) {
    let mut words = std::mem::take(arguments).into_iter().peekable();
    let is_loader = |name: &str| LOADERS.iter().any(|loader| name.split('/').next() == Some(loader));
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let (option, value) = text.split_once('=').unwrap_or((&text, ""));
        let is_replaced = match option {
            "--experimental-strip-types" | "--experimental-transform-types" => true,
            "--import" | "--loader" | "--experimental-loader" | "--require" | "-r" => {
                is_loader(value) || words.next_if(|next| is_loader(&next.to_string_lossy())).is_some()
            }
            _ => false,
        };
        if !is_replaced {
            arguments.push(word);
        }
    }
}

/// The text, or what is wrong with the file. Follows no link, which could have come to lead out of the skill.
fn read(path: &Path) -> Result<std::result::Result<String, String>> {
    let mut bytes = Vec::new();
    let file = skillcell_sandbox::os::open_without_links(path, OFlags::RDONLY | OFlags::NONBLOCK);
    match file.and_then(|file| File::from(file).take(MAX_BYTES).read_to_end(&mut bytes)) {
        Ok(_) => Ok(text::decode(&bytes).map(Into::into)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(Err(error.to_string()))
        }
        Err(error) => Err(Error::unexpected(format_args!("read {}", path.display()), error)),
    }
}

impl Sources {
    /// Every source that the skill can read, since an import's name may be computed.
    fn find(scope: &Scope<'_>, entry: &Path) -> Result<Self> {
        let mut sources = Self::default();
        let mut pending = scope.contract.files.parts().to_vec();
        while let Some(path) = pending.pop() {
            let Ok(file) = path.symlink_metadata() else { continue };
            if !scope.view.host_access(&path).is_some_and(|access| access.read) {
                continue;
            }
            if file.is_dir() {
                sources.others.push((path.clone(), Some(Stamp::of(&file))));
                let is_wanted = |child: &std::fs::DirEntry| {
                    let name = child.file_name().to_string_lossy().into_owned();
                    if child.file_type().is_ok_and(|kind| kind.is_dir()) {
                        name != "node_modules" && !name.starts_with('.') || entry.starts_with(child.path())
                    } else {
                        is_source(&name)
                    }
                };
                pending.extend(path.read_dir().into_iter().flatten().flatten().filter(is_wanted).map(|it| it.path()));
            } else if file.is_file() && is_source(&path.file_name().unwrap_or_default().to_string_lossy()) {
                if file.len() > MAX_JAVASCRIPT_BYTES && !is_typescript(&path) {
                    sources.watch(path);
                    continue;
                }
                sources.bytes += file.len();
                sources.files.insert(path, Stamp::of(&file));
            }
            if sources.files.len() > MAX_FILES || sources.bytes > MAX_BYTES {
                let message =
                    format!("the skill has more than {MAX_FILES} source files or {} MiB of them", MAX_BYTES >> 20);
                return Err(
                    Error::new(ErrorCode::ResourceExhausted, message).with_hint("Give the skill a folder of its own.")
                );
            }
        }
        Ok(sources)
    }

    fn watch(&mut self, path: PathBuf) {
        let stamp = Stamp::at(&path);
        self.others.push((path, stamp));
    }

    pub fn are_unchanged(&self) -> bool {
        !self.is_fresh
            && self.files.iter().all(|(path, stamp)| Stamp::at(path) == Some(*stamp))
            && self.others.iter().all(|(path, stamp)| Stamp::at(path) == *stamp)
    }
}

fn is_source(name: &str) -> bool {
    let is_declaration = [".d.ts", ".d.mts", ".d.cts"].iter().any(|ending| name.ends_with(ending));
    is_typescript(name.as_ref()) && !is_declaration
        || [".js", ".mjs", ".cjs", ".jsx"].iter().any(|ending| name.ends_with(ending))
        || name == "package.json"
        || name.starts_with("tsconfig") && name.ends_with(".json")
}
