//! `publish`.

use std::path::{Path, PathBuf};

use semver::Version;
use serde::Serialize;
use serde_json::json;
use skillcell_contract::{Contract, Diff, Error, ErrorCode, Result};
use skillcell_harness::UndeclaredImport;
use skillcell_registry::{BESIDE, MANIFEST, Published, Registry, Release, TARBALL};
use skillcell_store::{Beside, Facts, LeftOut, Package, PackageId, hash_file, is_archive, path_beside};

use crate::pack::{Staged, copy};
use crate::{Installer, Signing, invalid, registries};

const MOST_DAMAGED: usize = 3;

/// Gets a way to read the skill, and can keep it from being published.
type Test<'a> = dyn Fn(&(dyn Fn() -> Result<Contract> + Sync)) -> Result<()> + 'a;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    pub name: String,
    pub version: Version,
    pub digest: String,
    pub publisher: String,
    pub registry: String,
    /// False if the registry had these very files already.
    pub is_new: bool,
    pub left_out: Vec<LeftOut>,
    pub undeclared_imports: Vec<UndeclaredImport>,
    pub critical: Vec<String>,
}

impl Installer<'_> {
    /// Packs a folder, or takes a package with what is beside it.
    pub fn publish(
        &self,
        source: &Path,
        signing: &Signing,
        is_dry_run: bool,
        has_new_key: bool,
        test: &Test<'_>,
    ) -> Result<Publication> {
        let registry = self.usual()?.into_iter().next().ok_or_else(registries::none_is_set)?;
        let is_inside = |folder: PathBuf| folder.is_dir() && Path::new(registry.address()).starts_with(folder);
        if source.canonicalize().is_ok_and(is_inside) {
            return Err(invalid("the registry is inside the skill's folder, and would be packed with it"));
        }
        let (staged, beside, undeclared_imports, left_out) = if is_archive(source) {
            if signing.key.is_some() && signing.facts == Facts::default() {
                return Err(invalid("a package is signed already, so `--key` could sign only an attestation")
                    .with_hint("Give `--key` to `pack`."));
            }
            let staged = self.restage(source)?;
            let beside = self.add_beside(&staged, signing)?;
            self.harness.check_usable(&staged.package.contract()?)?;
            (staged, beside, Vec::new(), Vec::new())
        } else {
            let (staged, packed, beside) = self.stage(source, signing)?;
            (staged, beside, packed.undeclared_imports, packed.left_out)
        };
        let contract = staged.package.contract()?;
        let is_new_folder = Path::new(registry.address()).is_absolute() && !Path::new(registry.address()).exists();
        let versions = if is_new_folder { Vec::new() } else { registry.versions(&contract.name)? };
        let same = versions.iter().find(|it| it.cmp_precedence(&contract.version).is_eq());
        match same {
            Some(same) => self.check_same(&registry, same, &staged.package, &beside)?,
            None => self.check_step(&registry, &versions, &staged.package, has_new_key)?,
        }
        // A folder has the approvals and the packages that its author has tested it with.
        test(&|| if is_archive(source) { staged.package.contract() } else { crate::fetch::read_folder(source) })?;

        let unwritable = |error| Error::unexpected("describe the package", error);
        let (tarball_sha256, tarball_size) = hash_file(&staged.archive()).map_err(unwritable)?;
        let (PackageId { digest, publisher }, Contract { name, version, about, .. }) =
            (staged.package.id.clone(), contract);
        let release = Release {
            format: 1,
            name,
            version,
            description: about.description,
            digest,
            publisher,
            tarball_sha256,
            tarball_size,
        };
        std::fs::write(staged.folder.path().join(MANIFEST), format!("{:#}\n", json!(release))).map_err(unwritable)?;
        let Release { name, version, digest, publisher, .. } = release;
        let is_new = if is_dry_run {
            same.is_none()
        } else {
            registry.publish(&name, &version, staged.folder.path())? == Published::New
        };
        let (registry, critical) = (registry.address().to_owned(), beside.critical);
        Ok(Publication { name, version, digest, publisher, registry, is_new, left_out, undeclared_imports, critical })
    }

    fn restage(&self, archive: &Path) -> Result<Staged> {
        let folder = self.store().staging()?;
        copy(archive, &folder.path().join(TARBALL))?;
        let mut present =
            BESIDE.map(|name| (name, path_beside(archive, name))).into_iter().filter(|(_, file)| file.exists());
        present.try_for_each(|(name, file)| copy(&file, &folder.path().join(name)))?;
        let package = self.store().unpack(&folder.path().join(TARBALL), &archive.display().to_string())?;
        self.store().check_not_revoked(&package.subject(), &package.id.publisher)?;
        Ok(Staged { package, folder })
    }

    /// To publish a version again is no error, if it would change nothing.
    fn check_same(&self, registry: &Registry, version: &Version, ours: &Package, beside: &Beside) -> Result<()> {
        let (theirs, staging) = self.download(registry, &ours.name, version)?;
        let there = self.store().beside(&staging.path().join(TARBALL), &theirs)?;
        let facts = |beside: &Beside| beside.attestation.clone().map(|it| it.facts);
        let mut hint = "A published version never changes. Raise the version.";
        let how = match () {
            () if theirs.id.digest != ours.id.digest => "with other files".into(),
            () if theirs.id != ours.id => format!("by {}", self.store().describe_publisher(&theirs.id.publisher)),
            () if there.policy != beside.policy => "with another policy".into(),
            () if beside.attestation.is_some() && facts(&there) != facts(beside) => "without this attestation".into(),
            () if beside.has_report && (!there.has_report || there.critical != beside.critical) => {
                hint = "To add a later scan, put it next to the release's tarball in the registry, as trivy.json.";
                "without this report".into()
            }
            () => return Ok(()),
        };
        Err(invalid(format!("{} {version} is already published, {how}", ours.name)).with_hint(hint))
    }

    /// Against the releases around it, since an update takes users from each to the next unasked.
    fn check_step(&self, registry: &Registry, versions: &[Version], ours: &Package, has_new_key: bool) -> Result<()> {
        // A new major version may change anything.
        let (before, after): (Vec<_>, Vec<_>) = versions
            .iter()
            .filter(|it| it.pre.is_empty() && it.major == ours.version.major)
            .partition(|it| **it < ours.version);
        let latest = self.first_sound(registry, &ours.name, versions.iter().rev())?;
        if let Some(theirs) = latest.as_ref().filter(|it| !has_new_key && it.id.publisher != ours.id.publisher) {
            let [key, own] = [theirs, ours].map(|it| self.store().describe_publisher(&it.id.publisher));
            return Err(invalid(format!(
                "{} is signed by {key}, and its users would refuse one by {own}",
                theirs.subject()
            ))
            .with_hint("Sign it with the same key, by `--key FILE`. To change keys on purpose, give `--new-key`."));
        }
        let old = match latest.filter(|latest| before.last() == Some(&&latest.version)) {
            None => self.first_sound(registry, &ours.name, before.into_iter().rev())?,
            latest => latest,
        };
        old.map_or(Ok(()), |old| check_bump(&old, ours, |diff| format!("Make it {}.", diff.least_version())))?;
        let next = self.first_sound(registry, &ours.name, after.into_iter())?;
        next.map_or(Ok(()), |next| check_bump(ours, &next, |_| format!("Give it a version above {}.", next.version)))
    }

    /// A damaged release must not block the one that mends it.
    fn first_sound<'v>(
        &self,
        registry: &Registry,
        name: &str,
        versions: impl Iterator<Item = &'v Version>,
    ) -> Result<Option<Package>> {
        let mut damage = None;
        for version in versions.take(MOST_DAMAGED) {
            match self.download(registry, name, version) {
                Ok((package, _)) => return Ok(Some(package)),
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        damage.filter(|error| error.code != ErrorCode::SignatureInvalid).map_or(Ok(None), Err)
    }
}

fn check_bump(old: &Package, new: &Package, hint: impl FnOnce(&Diff) -> String) -> Result<()> {
    let diff = Diff::between(&old.contract()?, &new.contract()?);
    if diff.is_enough() {
        return Ok(());
    }
    let changes = diff.changes.iter().filter(|change| change.bump == diff.needed).take(5);
    let changes = Vec::from_iter(changes.map(ToString::to_string)).join("; ");
    let message = format!("{} is too small a step from {}: {changes}", new.subject(), old.version);
    Err(invalid(message).with_hint(hint(&diff)).with_details(json!(diff)))
}
