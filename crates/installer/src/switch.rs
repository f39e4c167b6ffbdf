//! The change to a name's record, and who may make it.

use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_store::{Choice, Installation, Origin, Record};

use crate::apply::Purpose;
use crate::{Installer, Step, invalid};

fn is_folder(installation: &Installation) -> bool {
    matches!(installation.origin, Origin::Folder(_))
}

fn is_strangers(old: &Installation, new: &Installation) -> bool {
    if old.is_unsigned() || new.is_unsigned() {
        return old.package.is_some() && new.package.is_some() && old.source("") != new.source("");
    }
    let publishers = old.package.as_ref().zip(new.package.as_ref());
    publishers.is_some_and(|(a, b)| a.publisher != b.publisher) && !(is_folder(old) && is_folder(new))
}

impl Installer<'_> {
    pub(crate) fn check_clash(&self, name: &str, record: &Record, new: &Installation, purpose: Purpose) -> Result<()> {
        let may_replace = self.options.may_replace || purpose == Purpose::Reproduce;
        for old in &record.versions {
            let taken = |by: String| {
                Err(invalid(format!("{name} {} is installed already, {by}", old.version)).with_remedy(["--replace"]))
            };
            let (theirs, ours) = match (&old.package, &new.package) {
                (Some(theirs), Some(ours)) => (theirs, ours),
                (Some(_), None)
                    if !is_folder(old) && !may_replace && !record.current().is_some_and(Installation::is_editable) =>
                {
                    return taken(format!("from {}", old.origin));
                }
                _ => continue,
            };
            let is_rewritten =
                old.version == new.version && theirs.digest != ours.digest && !is_folder(old) && !old.is_unsigned();
            match (is_strangers(old, new), is_rewritten, is_folder(new)) {
                (true, ..) if !may_replace && new.is_unsigned() => {
                    return Err(invalid(format!("{name} is installed already, from {}", old.origin)).with_hint(
                        "To keep both, give this one another name with `--as NAME`. `--replace` takes its place.",
                    ));
                }
                (true, ..) if !may_replace && old.is_unsigned() => return taken(format!("from {}", old.origin)),
                (true, ..) if !may_replace => {
                    let [theirs, ours] = [theirs, ours].map(|id| self.store().describe_publisher(&id.publisher));
                    return taken(format!("and is signed by {theirs} rather than by {ours}"));
                }
                (false, true, true) if !may_replace => return taken(format!("from {}", old.origin)),
                (false, true, false) => {
                    let message = format!(
                        "{name} {} is installed with other files, and a published version never changes",
                        old.version
                    );
                    return Err(Error::new(ErrorCode::SignatureInvalid, message).with_hint(
                        "Its publisher should give it a new version. To take it anyway, uninstall the old one first.",
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// For each, the one rename that makes it installed. `spared` has what stays of each name, if anything.
    pub(crate) fn switch(
        &self,
        choices: &[&Choice],
        purpose: Purpose,
        spared: &[Option<Installation>],
        steps: &mut [Step],
    ) -> Result<()> {
        let (shelf, names) = (self.shelf(), Vec::from_iter(choices.iter().map(|choice| choice.name.as_str())));
        let replaced = shelf.change_all(&names, |index, record| {
            let Choice { name, installation: new, .. } = choices[index];
            // Another install may have come first.
            self.check_clash(name, record, new, purpose)?;
            // An unsigned skill's versions, if it has any, do not tell which is the later.
            let clashes = |old: &Installation| is_strangers(old, new) || old.is_unsigned() && new.is_unsigned();
            let replaced = record.put(new.clone(), clashes, spared.get(index).and_then(Option::as_ref));
            for higher in record.versions.iter_mut().filter(|it| purpose == Purpose::RollBack && it.rank() > new.rank())
            {
                higher.rolled_back = true;
            }
            if let Some(current) = record.current().filter(|_| self.project.is_none()) {
                steps[index].current = current.version.clone();
            }
            Ok(replaced)
        })?;
        names.iter().zip(replaced).try_for_each(|(name, replaced)| {
            shelf.touch(name);
            self.unsettled.borrow_mut().remove(*name);
            self.forget_sources(name, &replaced)
        })
    }
}
