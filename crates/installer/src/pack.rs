//! `pack`: a signed package, and the files that go beside it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use semver::Version;
use serde::Serialize;
use skillcell_contract::release_files::{ATTESTATION, BESIDE, POLICY, REPORT, TARBALL};
use skillcell_contract::{Contract, Draft, Error, Policy, Result, read_settings};
use skillcell_harness::{UndeclaredImport, undeclared_imports};
use skillcell_store::{Beside, Facts, LeftOut, Package, Packing, SigningKey, Staging, may_overwrite, path_beside};

use crate::fetch::read_folder;
use crate::{Installer, invalid};

#[derive(Default)]
pub struct Signing {
    /// A private key's file, in place of the user's own key.
    pub key: Option<PathBuf>,
    pub policy: Option<PathBuf>,
    pub report: Option<PathBuf>,
    /// Attested, if there are any.
    pub facts: Facts,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Packed {
    pub name: String,
    pub version: Version,
    pub digest: String,
    /// `None` in a dry run, as `file` is.
    pub publisher: Option<String>,
    pub file: Option<PathBuf>,
    /// From the skill's folder.
    pub files: Vec<PathBuf>,
    pub size: u64,
    pub left_out: Vec<LeftOut>,
    pub undeclared_imports: Vec<UndeclaredImport>,
    /// The report's findings that will refuse every install.
    pub critical: Vec<String>,
}

/// A package in a folder, as a registry takes it.
pub(crate) struct Staged {
    pub package: Package,
    pub folder: Staging,
}

impl Staged {
    pub fn archive(&self) -> PathBuf {
        self.folder.path().join(TARBALL)
    }
}

pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = File::open(from).and_then(|mut file| std::io::copy(&mut file, &mut File::create(to)?));
    copied.map(drop).map_err(|error| invalid(format!("cannot copy {}: {error}", from.display())))
}

/// The skill would work in its folder, and nowhere else.
fn check_nothing_imported_is_left_out(
    contract: &Contract,
    packing: &Packing,
    files: &[PathBuf],
    missing: &[UndeclaredImport],
) -> Result<()> {
    let Some(root) = contract.files.root().filter(|_| !missing.is_empty()) else { return Ok(()) };
    for (left_out, inside) in packing.files_left_out() {
        let inside = inside.iter().filter_map(|file| file.strip_prefix(root).ok().map(Path::to_owned));
        let still = undeclared_imports(contract, &Vec::from_iter(inside.chain(files.iter().cloned())));
        if let Some(found) = missing.iter().find(|import| still.iter().all(|other| other.module != import.module)) {
            let message = format!("{} imports `{}`, but packing has {left_out}", found.file.display(), found.module);
            return Err(
                invalid(message).with_hint(format!("To pack it, add the line `!/{}` to .skillignore.", left_out.path))
            );
        }
    }
    Ok(())
}

impl Installer<'_> {
    /// What would be packed, and what is wrong with it. It writes nothing, and makes no key.
    pub fn preview_pack(&self, folder: &Path, signing: &Signing) -> Result<Packed> {
        let (_, _, packed) = self.survey(folder)?;
        signing.key.as_deref().map(SigningKey::read).transpose()?;
        signing.policy.as_deref().map(read_settings::<Policy>).transpose()?;
        let critical = signing.report.as_deref().map(|file| Beside::read_report(file, &file.display().to_string()));
        Ok(Packed { critical: critical.transpose()?.unwrap_or_default(), ..packed })
    }

    pub(crate) fn survey(&self, folder: &Path) -> Result<(Contract, Packing, Packed)> {
        let contract = read_folder(folder)?;
        self.harness.check_usable(&contract)?;
        self.harness.check_packable(&contract)?;
        Beside::policy_within(&contract)?;
        let mut packing = self.store().gather(&contract)?;
        let root = contract.files.root().unwrap_or(folder);
        let files: Vec<PathBuf> =
            packing.files().map(|file| file.strip_prefix(root).unwrap_or(&file).to_owned()).collect();
        let undeclared_imports = undeclared_imports(&contract, &files);
        check_nothing_imported_is_left_out(&contract, &packing, &files, &undeclared_imports)?;
        let packed = Packed {
            name: contract.name.clone(),
            version: contract.version.clone(),
            digest: packing.digest.clone(),
            publisher: None,
            file: None,
            size: packing.size(),
            left_out: std::mem::take(&mut packing.left_out),
            undeclared_imports,
            critical: Vec::new(),
            files,
        };
        Ok((contract, packing, packed))
    }

    fn signing_key(&self, signing: &Signing) -> Result<SigningKey> {
        let key = signing.key.as_deref().map_or_else(|| self.store().own_key(false), SigningKey::read)?;
        let revoked = |error: Error| error.with_hint("`skillcell init-keypair --new` makes another key.");
        self.store().check_not_revoked("what is packed now", &key.public.id()).map_err(revoked)?;
        Ok(key)
    }

    pub(crate) fn stage(&self, folder: &Path, signing: &Signing) -> Result<(Staged, Packed, Beside)> {
        let ((contract, packing, mut packed), staging) = (self.survey(folder)?, self.store().staging()?);
        let archive = staging.path().join(TARBALL);
        packing.write(&self.signing_key(signing)?, &archive, true)?;
        let staged = Staged { package: self.unpack_own(&archive, &contract)?, folder: staging };
        packed.publisher = Some(staged.package.id.publisher.clone());
        let beside = self.add_beside(&staged, signing)?;
        Ok((staged, packed, beside))
    }

    /// And reads it all as an install would.
    pub(crate) fn add_beside(&self, staged: &Staged, signing: &Signing) -> Result<Beside> {
        let place = |name| staged.folder.path().join(name);
        signing.policy.as_deref().map(read_settings::<Policy>).transpose()?;
        signing.policy.iter().try_for_each(|file| copy(file, &place(POLICY)))?;
        signing.report.iter().try_for_each(|file| copy(file, &place(REPORT)))?;
        let write = |name, text: String| {
            fs::write(place(name), text).map_err(|error| Error::unexpected(format_args!("write {name}"), error))
        };
        if signing.facts != Facts::default() {
            write(ATTESTATION, signing.facts.attest(&staged.package, &self.signing_key(signing)?)?)?;
        }
        let beside = self.store().beside(&staged.archive(), &staged.package)?;
        if !beside.policy.is_empty() {
            write(POLICY, format!("{:#}\n", serde_json::json!(beside.policy)))?;
        }
        Ok(beside)
    }

    /// `out` is a file, or a folder for `NAME-VERSION.tgz`. Default: the current folder.
    pub fn pack(&self, folder: &Path, out: Option<&Path>, signing: &Signing) -> Result<Packed> {
        let (staged, packed, beside) = self.stage(folder, signing)?;
        let out = out.unwrap_or(Path::new("."));
        let is_folder = out.is_dir() || out.as_os_str().as_encoded_bytes().ends_with(b"/");
        let out = if is_folder { out.join(format!("{}-{}.tgz", packed.name, packed.version)) } else { out.to_owned() };
        if out.exists() && !may_overwrite(&out) {
            return Err(invalid(format!("{} exists, and is not a package", out.display())));
        }
        let unwritable = |error: std::io::Error| invalid(format!("cannot write {}: {error}", out.display()));
        let place = std::path::absolute(&out).map_err(unwritable)?;
        let parent = place.parent().unwrap_or(&place);
        fs::create_dir_all(parent).map_err(unwritable)?;
        for (name, to) in BESIDE.map(|name| (name, path_beside(&out, name))).into_iter().chain([(TARBALL, out.clone())])
        {
            let from = staged.folder.path().join(name);
            // The skill's own policy is in the package. A copy beside it would outlive a change to that.
            if from.exists() && (name != POLICY || signing.policy.is_some()) {
                let draft = Draft::new(&to, 0o666).map_err(unwritable)?;
                copy(&from, draft.path())?;
                draft.commit_unsynced().map_err(unwritable)?;
            } else if name == ATTESTATION && to.exists() {
                // It is about the package that is being replaced.
                fs::remove_file(&to).map_err(unwritable)?;
            }
        }
        Ok(Packed { file: Some(out), critical: beside.critical, ..packed })
    }
}
