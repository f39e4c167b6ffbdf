//! `--record`: makes a real call, and keeps it as a case that replays offline.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use skillcell_contract::{Mask, Protocol, Result};

use crate::cases::{self, Case, FIXTURES, TestFolder};
use crate::expect::{Expect, common_part};
use crate::prune::prune;
use crate::report::{Check, Layer, Verdict};
use crate::scratch::{Files, is_outside};
use crate::sources::is_secret_name;
use crate::suite::{Suite, calls_others, changed, let_clock_move};
use crate::tape::{Exchange, MIN_CREDENTIAL_BYTES, Recording, STAND_IN, mask_credentials};
use crate::tester::Seen;
use crate::{invalid, write_file, yaml};

/// A larger result or file is checked against the schema only, so that the case stays readable.
const MAX_EXPECTED_BYTES: usize = 256 << 10;

struct Take {
    seen: Seen,
    exchanges: Vec<Exchange>,
    written: BTreeMap<PathBuf, Vec<u8>>,
    gap: Option<String>,
}

impl Suite<'_> {
    fn root(&self) -> Result<PathBuf> {
        crate::own_folder(&self.contract).map(Path::to_owned)
    }

    /// Never through a link, which a skill from elsewhere could aim at any file.
    fn write(&mut self, name: &Path, contents: &[u8]) -> Result<()> {
        let root = self.root()?;
        if let Some(link) = name.ancestors().map(|step| root.join(step)).find(|step| step.is_symlink()) {
            return Err(invalid(format!("cannot record into {}, which is a link", link.display())));
        }
        write_file(&root.join(name), contents)?;
        self.report.wrote.push(name.display().to_string());
        Ok(())
    }

    fn take(&self, case: &Case, is_live: bool) -> Result<Take> {
        let exchanges = if is_live { case.given.http.clone() } else { case.exchanges() };
        let setting = self.tester.setting(&case.given, &exchanges, is_live, |_| {})?;
        self.tester.lay(&case.given.files)?;
        let mut seen = self.tester.measure(&setting, &case.input)?;
        let mut state = setting.tape.state();
        let mask: Mask = mask_credentials(&mut state.recorded);
        seen.outcome.iter_mut().for_each(|result| mask.value(result));
        let written = self.tester.scratch.written(&case.given.files);
        Ok(Take { seen, exchanges: std::mem::take(&mut state.recorded), written, gap: state.gap.take() })
    }

    /// Only a skill that can reach a host has a use for real secrets.
    fn reaches_hosts(&self) -> bool {
        self.contract.sandbox.names_hosts() || self.tester.user.grants.reach_network()
    }

    fn save_exchanges(&mut self, case: &Case) -> Result<()> {
        if case.recorded.is_empty() && !self.root()?.join(&case.recording).exists() {
            return Ok(());
        }
        let recording = Recording { format: 1, exchanges: case.recorded.clone() };
        self.write(&case.recording, format!("{:#}\n", json!(recording)).as_bytes())
    }

    fn refuse(&mut self, case: &Case, why: String, seen: &Seen) {
        let check = Check::new(Verdict::Fail, Layer::Case, &case.name, format!("nothing was recorded: {why}"));
        let hint = seen.outcome.as_ref().err().and_then(|error| error.hint.clone());
        self.report.add(Check { log: seen.log.clone(), hint, ..check });
    }

    /// False if the case keeps its old recording, because the real call did not end as that one did.
    pub fn record_again(&mut self, case: &mut Case) -> Result<bool> {
        if !self.reaches_hosts() {
            return Ok(true);
        }
        self.root()?;
        let Take { seen, exchanges, gap, .. } = self.take(case, true)?;
        let is_broken =
            seen.outcome.is_err().then(|| case.expect.mismatch(&seen.outcome, &self.tester.scratch)).flatten();
        if let Some(why) = gap.or(is_broken) {
            self.refuse(case, why, &seen);
            return Ok(false);
        }
        let (renewed, replay) = self.replay(Case { recorded: exchanges, ..case.clone() })?;
        if let Some(request) = replay.seen.missed.first() {
            self.refuse(case, format!("its replay made another request: {request}"), &replay.seen);
            return Ok(false);
        }
        *case = renewed;
        self.save_exchanges(case).map(|()| true)
    }

    /// Nothing is written unless a replay ends as the real call did.
    pub fn record_new(&mut self, sample: &Case, folder: &TestFolder) -> Result<()> {
        refuse_credentials(sample)?;
        let (root, place) = (self.root()?, cases::place(&self.contract));
        let wanted = Some(cases::slug(&sample.name)).filter(|slug| !slug.is_empty()).unwrap_or_else(|| "sample".into());
        let is_free = |stem: &String| {
            ["yaml", "yml", "json"].iter().all(|end| !root.join(&place).join(format!("{stem}.{end}")).exists())
        };
        let stem = [wanted.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{wanted}-{number}")))
            .find(is_free)
            .unwrap_or(wanted);
        let new_files = sample.given.files.entries.iter();
        let new_files = new_files.filter(|(name, contents)| folder.fixtures.entries.get(*name) != Some(contents));
        let new_files = Vec::from_iter(new_files.map(|(name, _)| name.clone()));
        if let Some(name) = new_files.iter().find(|name| folder.fixtures.entries.contains_key(*name)) {
            let message = format!("{} differs from the one in {}", name.display(), place.join(FIXTURES).display());
            return Err(invalid(message).with_hint("Other cases may need that one. Give this one another name."));
        }

        let real = self.take(sample, self.reaches_hosts() && sample.recorded.is_empty())?;
        let case = Case {
            recording: cases::recording_of(&self.contract, &stem),
            recorded: [&sample.recorded[..], &real.exchanges].concat(),
            ..sample.clone()
        };
        self.watch(&case.name, &real.seen, true);
        let crash = real.seen.outcome.as_ref().err().filter(|error| {
            let is_refusal = error.code == skillcell_contract::ErrorCode::InvalidInput;
            if real.seen.meta.has_run { crate::fuzz::is_defect(&self.contract, error) } else { !is_refusal }
        });
        let violation = real.seen.meta.violations.first().map(|_| "the call had a violation".to_owned());
        let failure = crash.map(|error| format!("the call failed with {error}")).or_else(|| real.seen.hidden_failure());
        if let Some(why) = real.gap.clone().or(violation).or(failure) {
            self.refuse(&case, why, &real.seen);
            return Ok(());
        }
        let_clock_move([&real.seen]);
        let (case, replay) = self.replay(case)?;
        let mut varying = Vec::new();
        let expect = self.expectation(&real, &replay, &mut varying);
        let case = Case { expect: serde_json::from_value::<Expect>(expect.clone().into()).unwrap_or_default(), ..case };
        if let Some(mismatch) = self.judge(Layer::Case, &case.name, &case.expect, &replay.seen, false) {
            self.refuse(&case, format!("its replay went otherwise: {}", mismatch.message), &replay.seen);
            return Ok(());
        }
        if let Some(check) = changed(&case.name, &real.seen, &replay.seen).filter(|_| self.is_pure()) {
            self.report.add(check);
            self.refuse(&case, "its result changes from call to call".into(), &replay.seen);
            return Ok(());
        }

        let needed = self.needed_files(&case, &new_files, &real, &replay)?;
        for (name, contents) in needed.entries.iter().filter(|(name, _)| new_files.binary_search(name).is_ok()) {
            let is_empty = || !needed.entries.keys().any(|other| other.parent() == Some(name));
            match contents {
                Some(contents) => self.write(&place.join(FIXTURES).join(name), contents)?,
                // Neither git nor a package keeps an empty folder.
                None if is_empty() => self.write(&place.join(FIXTURES).join(name).join(".keep"), b"")?,
                None => {}
            }
        }
        self.save_exchanges(&case)?;
        let mut written = Map::from_iter([("input".to_owned(), case.input.clone())]);
        written.extend((!case.given.env.is_empty()).then(|| ("env".to_owned(), json!(case.given.env))));
        written.insert("expect".into(), expect.into());
        self.write(&place.join(format!("{stem}.yaml")), yaml::document(&written).as_bytes())?;
        let note =
            (!varying.is_empty()).then(|| format!("left out of `expect`, since they vary: {}", varying.join(", ")));
        let check = Check::new(
            Verdict::Pass,
            Layer::Case,
            format!("{stem} is recorded, and replays"),
            note.unwrap_or_default(),
        );
        self.report.add(Check { duration_ms: Some(real.seen.duration_ms), ..check });
        Ok(())
    }

    fn needed_files(&self, case: &Case, new_files: &[PathBuf], real: &Take, replay: &Take) -> Result<Files> {
        let mut writes = self.contract.sandbox.allowed_write_paths.iter().chain(&self.tester.user.grants.write);
        // Each trial would have that effect again.
        if calls_others(&self.contract) || writes.any(|path| is_outside(path)) {
            return Ok(case.given.files.clone());
        }
        let end = |take: &Take| take.seen.outcome.as_ref().map(Value::to_string).map_err(ToString::to_string);
        prune(case.given.files.clone(), new_files, |files| {
            let mut case = case.clone();
            case.given.files = files.clone();
            let trial = self.take(&case, false)?;
            let writes_alike = replay.written.iter().all(|(name, contents)| {
                real.written.get(name) != Some(contents) || trial.written.get(name) == Some(contents)
            });
            Ok(writes_alike
                && (end(real) != end(replay) || end(&trial) == end(replay))
                && trial.seen.meta.violations.is_empty()
                && self.judge(Layer::Case, &case.name, &case.expect, &trial.seen, false).is_none())
        })
    }

    /// A body that differs each time, by a nonce or a date, cannot be compared.
    fn replay(&self, mut case: Case) -> Result<(Case, Take)> {
        let replay = self.take(&case, false)?;
        let is_missed = |exchange: &&mut Exchange| {
            replay.seen.missed.iter().any(|missed| missed.starts_with(&format!("{} with the body", exchange.request)))
        };
        let loosened =
            case.recorded.iter_mut().filter(is_missed).filter_map(|exchange| exchange.request.body.take()).count();
        let replay = if loosened > 0 { self.take(&case, false)? } else { replay };
        Ok((case, replay))
    }

    /// What both calls came to.
    fn expectation(&self, real: &Take, replay: &Take, varying: &mut Vec<String>) -> Map<String, Value> {
        let mut expect = Map::new();
        match (&real.seen.outcome, &replay.seen.outcome) {
            (Err(error), _) => drop(expect.insert("error".into(), error.code.as_str().into())),
            (Ok(result), other) => {
                // What has a stand-in in it is something else under `--live`.
                let mut other = other.as_ref().ok().cloned();
                other.iter_mut().for_each(|other| Mask::replacing([(STAND_IN.to_owned(), String::new())]).value(other));
                let mut output = other.and_then(|other| common_part(result, &other, "output", varying));
                if let (Protocol::Command { json_output: false, .. }, Some(Value::Object(members))) =
                    (&self.contract.protocol, &mut output)
                {
                    members.retain(|key, _| key == "stdout");
                }
                expect.insert("status".into(), "success".into());
                expect.extend(
                    output
                        .filter(|output| output.to_string().len() <= MAX_EXPECTED_BYTES)
                        .map(|output| ("output".to_owned(), output)),
                );
            }
        }
        let mut files = Map::new();
        for (name, contents) in &real.written {
            match std::str::from_utf8(contents).ok().filter(|_| contents.len() <= MAX_EXPECTED_BYTES) {
                Some(text) if replay.written.get(name) == Some(contents) => {
                    drop(files.insert(name.display().to_string(), text.into()))
                }
                Some(_) => varying.push(name.display().to_string()),
                None => {}
            }
        }
        let is_small =
            |files: &Map<String, Value>| !files.is_empty() && json!(files).to_string().len() <= 4 * MAX_EXPECTED_BYTES;
        expect.extend(Some(files).filter(is_small).map(|files| ("files".to_owned(), files.into())));
        expect
    }
}

/// A case's input and variables are saved as they are.
pub(crate) fn refuse_credentials(Case { input, given, .. }: &Case) -> Result<()> {
    let is_real = |(name, value): &(&String, &str)| {
        is_secret_name(name) && value.len() >= MIN_CREDENTIAL_BYTES && !value.starts_with("mock")
    };
    let refuse = |name: &String, hint: String| {
        Err(invalid(format!("`{name}` looks like a credential, and the sample is saved with the skill"))
            .with_hint(hint))
    };
    if let Some((name, _)) = given.env.iter().map(|(name, value)| (name, value.as_str())).find(is_real) {
        return refuse(name, format!("Leave it out to get a mock, or export it and add `--allow-secret {name}`."));
    }
    let mut fields = input.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, value.as_str()?)));
    fields.find(is_real).map_or(Ok(()), |(name, _)| refuse(name, "Make up a value that starts with `mock`.".into()))
}
