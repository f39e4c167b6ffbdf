//! `--fuzz-input`: seeded inputs from the schema. Invalid ones must be refused, and valid ones must not break the skill.

mod collections;
mod constraints;
mod generate;
mod judge;
mod mutate;
mod numbers;
mod paths;
mod shrink;
mod strings;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillcell_contract::{Error, ErrorCode, PathAccess, Result, json};
use skillcell_harness::Harness;

pub(crate) use judge::is_defect;

use crate::cases::{self, Given, TestFolder};
use crate::graph::Graph;
use crate::report::{Check, Fuzzed, Layer, Verdict};
use crate::suite::{Suite, calls_others, changed};
use crate::tester::{Seen, Setting};
use crate::{brief, counted};
use constraints::Constraints;
use generate::{Generator, Site, Style};
use judge::{Flaw, OFFLINE};

/// For one input, before the schema is taken to be beyond the generator.
const MAX_TRIES: usize = 100;
const MAX_FAILURES: usize = 5;
/// How many results of a skill without side effects are asked for twice.
const REPEATED: usize = 20;
const SHRINKING_TIME: Duration = Duration::from_secs(20);

pub struct Fuzzing {
    pub seed: u64,
    /// How many valid inputs to run.
    pub cases: usize,
}

struct Fuzzer<'s, 'a> {
    suite: &'s mut Suite<'a>,
    harness: Harness,
    setting: Setting,
    given: Given,
    /// Where the writes start that the skill declares but is not given here.
    withheld: Vec<std::path::PathBuf>,
    may_write: bool,
    /// Whether some input has coped with a 503, so that it does not explain another's crash.
    survives_offline: bool,
    /// What has been reported already.
    kinds: HashSet<String>,
    failures: usize,
    totals: Fuzzed,
}

impl Suite<'_> {
    pub fn fuzz(&mut self, Fuzzing { seed, cases }: &Fuzzing, folder: &TestFolder) -> Result<()> {
        let Self { tester, .. } = *self;
        let contract = tester.contract()?;
        let mut given = Given { files: folder.fixtures.clone(), ..Given::default() };
        for case in folder.cases.iter().rev() {
            let own = case
                .given
                .files
                .entries
                .iter()
                .filter(|(name, contents)| folder.fixtures.entries.get(*name) != Some(contents));
            own.into_iter().try_for_each(|(name, contents)| given.files.add(name, contents.as_deref()))?;
            given.secrets.extend(case.given.secrets.clone());
            given.env.extend(case.given.env.clone());
        }
        let examples = cases::examples(&contract).into_iter().map(|(input, _)| input);
        let known: Vec<Value> = folder
            .cases
            .iter()
            .map(|case| case.input.clone())
            .chain(examples)
            .filter(|input| fits(&contract, input))
            .collect();
        let paths = paths::Paths::new(&contract, &known, &mut given.files)?;

        let mut withheld = Vec::new();
        let mut setting = tester.setting(&given, &folder.exchanges(), false, |skill| {
            // Either would hide a crash.
            (skill.retry, skill.fallback, skill.warm) = (None, None, contract.warm);
            withheld = tester.withhold_outside_writes(&mut skill.sandbox.allowed_write_paths);
        })?;
        withheld.extend(tester.withhold_outside_writes(&mut setting.grants.write));
        setting.may_write_outside = false;
        tester.lay(&given.files)?;
        let writes = [&setting.skill.sandbox.allowed_write_paths, &setting.grants.write];
        let mut fuzzer = Fuzzer {
            harness: Harness::new(tester.harness.home().to_owned()).keeping_warm()?,
            may_write: calls_others(&contract)
                || contract.input_schema.has_paths(PathAccess::Write)
                || writes.iter().any(|paths| !paths.is_empty()),
            totals: Fuzzed { seed: *seed, ..Fuzzed::default() },
            kinds: HashSet::new(),
            failures: 0,
            survives_offline: false,
            suite: self,
            setting,
            given,
            withheld,
        };

        let graph = Graph::new(&contract.input_schema);
        let (mut generator, mut constraints) = (
            Generator::new(&graph, &contract, &fuzzer.setting.grants.hosts, *seed, &known, paths),
            Constraints::new(&graph),
        );
        let mut last_refusal = None;
        for input in known.iter().take(cases / 2) {
            last_refusal = fuzzer.try_valid(input)?.or(last_refusal);
        }
        // The harness refuses some inputs that fit, such as an argument that would be read as an option.
        for number in 0..cases.saturating_mul(3) {
            if fuzzer.totals.valid >= *cases || fuzzer.failures >= MAX_FAILURES {
                break;
            }
            let style = [Style::Least, Style::Most].get(number).copied().unwrap_or(Style::Any);
            let made = (0..MAX_TRIES)
                .map(|tries| generator.input(if tries < 10 { style } else { Style::Any }))
                .find(|(input, _)| fits(&contract, input));
            let Some((input, sites)) = made else { break };
            fuzzer.try_invalid(&input, &sites, &mut constraints, &mut generator)?;
            last_refusal = fuzzer.try_valid(&input)?.or(last_refusal);
        }
        let excused = fuzzer.suite.report.checks.iter().position(|check| check.name == OFFLINE);
        if let Some(input) =
            excused.filter(|_| fuzzer.survives_offline).and_then(|at| fuzzer.suite.report.checks.remove(at).input)
        {
            fuzzer.try_valid(&input)?;
        }
        (fuzzer.totals.constraints, fuzzer.totals.unexercised) = (constraints.count(), constraints.unexercised());
        fuzzer.finish(last_refusal);
        Ok(())
    }
}

fn fits(contract: &skillcell_contract::Contract, input: &Value) -> bool {
    contract.input_schema.admit(&mut input.clone()).is_ok()
}

impl Fuzzer<'_, '_> {
    fn call(&self, input: &Value) -> Result<Seen> {
        let seen = self.suite.tester.call(&self.harness, &self.setting, input)?;
        if seen.meta.has_run && self.may_write {
            self.suite.tester.lay(&self.given.files)?;
        }
        Ok(seen)
    }

    fn report_once(&mut self, kind: String, check: impl FnOnce() -> Check) {
        if self.kinds.insert(kind) {
            self.suite.report.add(check());
        }
    }

    /// As text first, since that is how every interface gets an input.
    fn is_refused(&mut self, input: &Value) -> Result<bool> {
        let is_refused = match json::read_input(input.to_string().as_bytes()) {
            Ok(input) if fits(&self.suite.contract, &input) => false,
            Ok(input) => !self.call(&input)?.meta.has_run,
            Err(_) => true,
        };
        self.totals.refused += usize::from(is_refused);
        Ok(is_refused)
    }

    /// Breaks a valid input in one way at a time, for each constraint that has not been exercised yet.
    fn try_invalid<'g>(
        &mut self,
        input: &Value,
        sites: &[Site<'g>],
        constraints: &mut Constraints<'g>,
        generator: &mut Generator<'g>,
    ) -> Result<()> {
        for site in sites {
            for mutant in constraints.mutants(input, site, generator) {
                if self.is_refused(&mutant.input)? {
                    constraints.mark_exercised(&mutant);
                } else if let Some(check) = mutant.finding {
                    let contract = &self.suite.contract;
                    let is_needed = |smaller: &Value| {
                        smaller.pointer(&site.pointer) == mutant.input.pointer(&site.pointer) && fits(contract, smaller)
                    };
                    let input = || {
                        shrink::shrink(contract, mutant.input.clone(), Instant::now() + SHRINKING_TIME, |smaller| {
                            Ok(is_needed(smaller))
                        })
                    };
                    if !self.kinds.contains(&check.name) {
                        let check = Check { input: Some(input()?), ..check };
                        self.report_once(check.name.clone(), || check);
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the refusal, if the skill was not run.
    fn try_valid(&mut self, input: &Value) -> Result<Option<Error>> {
        let seen = self.call(input)?;
        if !seen.meta.has_run {
            return Ok(seen.outcome.err());
        }
        self.suite.calls += 1;
        self.totals.valid += 1;
        self.totals.warm += usize::from(seen.meta.warm);
        self.totals.results += usize::from(seen.outcome.is_ok());
        if seen.outcome.is_ok()
            && self.totals.results <= REPEATED
            && self.suite.is_pure()
            && let Some(check) = changed("fuzzing", &seen, &self.call(input)?)
        {
            self.report_once("changed".into(), || Check { input: Some(input.clone()), ..check });
        }
        let Some(Flaw { kind, check }) = self.flaw(&seen) else {
            self.survives_offline |= !seen.missed.is_empty();
            return Ok(None);
        };
        // Each of these takes the whole time limit.
        let is_slow = seen.outcome.as_ref().is_err_and(|error| error.code == ErrorCode::Timeout);
        if self.kinds.contains(&kind) {
            return Ok(None);
        }
        let mut last = check;
        let smallest =
            shrink::shrink(&self.suite.contract, input.clone(), Instant::now() + SHRINKING_TIME, |smaller| {
                let flaw = fits(&self.suite.contract, smaller)
                    .then(|| self.call(smaller))
                    .transpose()?
                    .and_then(|seen| self.flaw(&seen));
                Ok(flaw.filter(|flaw| flaw.kind == kind).map(|flaw| last = flaw.check).is_some())
            })?;
        self.failures += if is_slow { MAX_FAILURES } else { usize::from(last.verdict == Verdict::Fail) };
        self.report_once(kind, || Check { input: Some(smallest), ..last });
        Ok(None)
    }

    fn finish(self, last_refusal: Option<Error>) {
        let Self { suite, mut totals, .. } = self;
        let warn = |name: &str, message: String, hint: &str| {
            Check::new(Verdict::Warn, Layer::Fuzz, name, message).with_hint(hint)
        };
        let is_clean = suite.report.checks.iter().all(|check| check.verdict != Verdict::Fail || check.input.is_none());
        let check = match (totals.valid, totals.results, last_refusal) {
            (0, _, Some(error)) => Some(Check::failed(Layer::Fuzz, "no valid input could be run", error)),
            (0, ..) => Some(warn(
                "no valid input could be made",
                format!("none of {MAX_TRIES} tries fits the schema {}", brief(suite.contract.input_schema.document())),
                "Check that its constraints can all hold, or add `examples` to start from.",
            )),
            (valid, 0, _) if is_clean => Some(warn(
                "no input gave a result",
                format!("all {valid} ended in an error, so only the skill's failures were tested"),
                "Add a case or an example that succeeds. Fuzzing varies those.",
            )),
            (valid, ..) => is_clean.then(|| {
                let name = format!(
                    "{} answered, and {} refused",
                    counted(valid, "valid input"),
                    counted(totals.refused, "invalid one")
                );
                Check::new(Verdict::Pass, Layer::Fuzz, name, "")
            }),
        };
        check.into_iter().for_each(|check| suite.report.add(check));
        totals.exercised = totals.constraints - totals.unexercised.len();
        suite.report.fuzz = Some(totals);
    }
}
