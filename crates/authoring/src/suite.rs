//! A test run, layer by layer.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use skillcell_contract::{Contract, DataFile, ErrorCode, Result};

use crate::cases::{self, Case, Given, TestFolder};
use crate::expect::{Expect, difference};
use crate::fuzz::is_defect;
use crate::report::{Check, Layer, Report, Usage, Verdict};
use crate::sources::regex;
use crate::tester::Seen;
use crate::{Fuzzing, Sample, Tester, brief, counted, scenarios};

/// A call that takes more of a limit than this will not always fit it.
const SAFE_SHARE: f64 = 0.8;

#[derive(Default)]
pub struct Plan {
    /// Runs this in place of the `test` folder.
    pub sample: Option<Sample>,
    /// Makes the sample a case, or else records the cases' exchanges anew.
    pub records: bool,
    pub scenarios: Option<PathBuf>,
    pub fuzzing: Option<Fuzzing>,
}

pub(crate) struct Suite<'a> {
    pub tester: &'a Tester<'a>,
    pub contract: Contract,
    pub report: Report,
    pub calls: usize,
}

impl Tester<'_> {
    /// An error means that the tests could not be run. `name` is what the report calls a skill that cannot be read.
    pub fn test(&self, name: &str, plan: &Plan) -> Result<Report> {
        let contract =
            match self.contract().and_then(|contract| self.harness.check_usable(&contract).map(|()| contract)) {
                Err(error) if error.code == ErrorCode::InvalidManifest => {
                    let mut report = Report::new(name, None);
                    report.add(Check::failed(Layer::Manifest, "the manifest", error));
                    return Ok(report);
                }
                contract => contract?,
            };
        let (mut suite, mut folder) = (Suite::new(self, contract), TestFolder::default());
        suite.check_manifest();
        match TestFolder::read(&suite.contract) {
            Ok(read) => folder = read,
            Err(error) => suite.report.add(Check::failed(Layer::Case, "the test folder", error)),
        }
        let scenarios = plan.scenarios.as_deref().map(|file| scenarios::read(&DataFile::open(file)?, &folder.fixtures));
        let scenarios = scenarios.transpose()?;
        let sample =
            plan.sample.as_ref().map(|sample| self.gather(&suite.contract, sample, &folder.fixtures)).transpose()?;
        if sample.is_some() {
            folder.problems.clear();
        }
        std::mem::take(&mut folder.problems).into_iter().for_each(|problem| suite.report.add(problem));
        let own = if sample.is_none() { &folder.scenarios[..] } else { &[] };
        let scenarios = scenarios.as_deref().unwrap_or(own);
        if sample.is_none() && folder.cases.is_empty() && scenarios.is_empty() && plan.fuzzing.is_none() {
            let hint = "`skillcell test SKILL --input '{…}' --record` makes one.";
            suite
                .report
                .add(Check::new(Verdict::Warn, Layer::Case, "no cases", "the skill was not run").with_hint(hint));
            return Ok(suite.report);
        }
        let mut setting =
            self.setting(&Given::default(), &[], false, |skill| skill.sandbox.allowed_write_paths.clear())?;
        setting.grants.write.clear();
        self.prepare(&setting)?;

        match &sample {
            Some(case) if plan.records => suite.record_new(case, &folder)?,
            Some(case) => suite.run_case(&Case { recorded: folder.exchanges(), ..case.clone() }, true)?,
            None => {
                for case in &mut folder.cases {
                    if !plan.records || suite.record_again(case)? {
                        suite.run_case(case, false)?;
                    }
                }
            }
        }
        scenarios.iter().try_for_each(|scenario| suite.run_scenario(scenario, &folder.exchanges()))?;
        if let Some(fuzzing) = &plan.fuzzing {
            folder.cases.extend(sample);
            suite.fuzz(fuzzing, &folder)?;
        }
        Ok(suite.finish())
    }
}

impl<'a> Suite<'a> {
    pub fn new(tester: &'a Tester<'a>, contract: Contract) -> Self {
        Self { tester, report: Report::new(&contract.name, Some(contract.version.to_string())), contract, calls: 0 }
    }

    fn check_manifest(&mut self) {
        let Contract { input_schema, output_schema, .. } = &self.contract;
        self.report.add(Check::new(Verdict::Pass, Layer::Manifest, "the manifest is valid", ""));
        let outputs = output_schema.iter().filter_map(|schema| schema.document()["examples"].as_array()).flatten();
        let calls = cases::examples(&self.contract).into_iter().map(|(input, output)| (Some(input), output));
        for (number, (mut input, output)) in (1..).zip(calls.chain(outputs.map(|output| (None, Some(output.clone())))))
        {
            let fits = input.iter_mut().try_for_each(|input| input_schema.admit(input).map(drop)).and_then(|()| {
                output_schema.iter().zip(&output).try_for_each(|(schema, output)| schema.release(output).map(drop))
            });
            self.report.add(match fits {
                Ok(()) => Check::new(Verdict::Pass, Layer::Manifest, format!("example {number} fits the schemas"), ""),
                Err(error) => Check::failed(Layer::Manifest, format!("example {number}"), error)
                    .with_hint("Correct the example or the schema."),
            });
        }
    }

    /// A sample's result is shown, since nothing is expected of it.
    pub fn run_case(&mut self, case: &Case, is_sample: bool) -> Result<()> {
        let Self { tester, .. } = *self;
        let exchanges = if tester.is_live { case.given.http.clone() } else { case.exchanges() };
        let run = || {
            let setting = tester.setting(&case.given, &exchanges, tester.is_live, |_| {})?;
            tester.lay(&case.given.files)?;
            let seen = tester.measure(&setting, &case.input)?;
            let unplayed = setting.tape.state().unplayed();
            Result::Ok((seen, unplayed))
        };
        let (seen, unplayed) = run()?;
        self.watch(&case.name, &seen, true);
        let check = self.judge(Layer::Case, &case.name, &case.expect, &seen, false).unwrap_or_else(|| {
            match (&seen.outcome, unplayed.first()) {
                (Ok(result), _) if is_sample => {
                    Check::new(Verdict::Pass, Layer::Case, &case.name, format!("result: {}", brief(result)))
                }
                (_, Some(request)) => Check::new(
                    Verdict::Warn,
                    Layer::Case,
                    &case.name,
                    format!("the skill never made the request {request}"),
                )
                .with_hint("If it no longer should, remove the exchange, or record the case anew with `--record`."),
                _ => Check::new(Verdict::Pass, Layer::Case, &case.name, ""),
            }
        });
        self.report.add(Check { duration_ms: Some(seen.duration_ms), ..check });
        if seen.outcome.is_ok() && self.is_pure() {
            let_clock_move([&seen]);
            changed(&case.name, &seen, &run()?.0).into_iter().for_each(|check| self.report.add(check));
        }
        Ok(())
    }

    /// Whether the same input must give the same result.
    pub fn is_pure(&self) -> bool {
        let grants = &self.tester.user.grants;
        !self.contract.side_effects.any()
            && !calls_others(&self.contract)
            && grants.write.is_empty()
            && !grants.reach_network()
    }

    /// `None` if the call went as expected. Only an injected fault excuses a crash that the case does not name.
    pub fn judge(&self, layer: Layer, name: &str, expect: &Expect, seen: &Seen, met_fault: bool) -> Option<Check> {
        let failure =
            |message: String| Check { log: seen.log.clone(), ..Check::new(Verdict::Fail, layer, name, message) };
        if let Some(request) = seen.missed.first() {
            let hint = "Record it with `--record`, answer it under `http`, or reach the real host with `--live`.";
            return Some(failure(format!("there is no recording of {request}")).with_hint(hint));
        }
        match (seen.hidden_failure(), &seen.outcome) {
            (None, _) if expect.fallback => {
                return Some(failure("expected the fallback, but it did not answer".into()));
            }
            _ if met_fault || expect.fallback => {}
            (Some(hidden), _) => {
                return Some(failure(hidden).with_hint("If it should, add `fallback: true` to `expect`."));
            }
            (_, Err(error)) if expect.takes_any_error() && seen.meta.has_run && is_defect(&self.contract, error) => {
                let message = format!("expected an error, but the skill crashed: {error}");
                return Some(failure(message).with_hint("If it should, name the code under `expect.error`."));
            }
            _ => {}
        }
        let hint = seen.outcome.as_ref().err().and_then(|error| error.hint.clone());
        expect.mismatch(&seen.outcome, &self.tester.scratch).map(|message| Check { hint, ..failure(message) })
    }

    /// The fourth layer, which looks at every call. One under injected faults says nothing of the usual time or memory.
    pub fn watch(&mut self, name: &str, seen: &Seen, counts_usage: bool) {
        self.calls += usize::from(seen.meta.has_run);
        self.violations(name, seen).into_iter().for_each(|check| self.report.add(check));
        if counts_usage && seen.meta.has_run {
            let timeout_ms = self.tester.user.timeout.map_or(self.contract.timeout_ms.into(), |time| time.as_millis());
            let usage = self.report.usage.get_or_insert(Usage {
                memory_mb: self.contract.memory_mb,
                timeout_ms,
                ..Usage::default()
            });
            let peak = seen.peak_bytes.map(|bytes| (bytes as f64 / f64::from(1 << 20) * 10.0).round() / 10.0);
            usage.peak_memory_mb = usage.peak_memory_mb.into_iter().chain(peak).reduce(f64::max);
            usage.peak_time_ms = usage.peak_time_ms.max(seen.duration_ms / f64::from(seen.meta.attempts.unwrap_or(1)));
        }
    }

    pub fn violations(&self, name: &str, seen: &Seen) -> Option<Check> {
        let tried =
            Vec::from_iter(seen.meta.violations.iter().take(5).map(|violation| self.tester.describe(violation)));
        let ending = if seen.outcome.is_ok() { ", and carried on" } else { "" };
        let message = format!("violation: the skill tried to {}{ending}", tried.join(", and to "));
        let hint = "Stop it from trying, or declare that in `sandbox`. `skillcell test --learn` proposes the change.";
        (!tried.is_empty()).then(|| Check::new(Verdict::Fail, Layer::Sandbox, name, message).with_hint(hint))
    }

    pub fn finish(mut self) -> Report {
        let is_clean = self.report.checks.iter().all(|check| check.layer != Layer::Sandbox);
        if is_clean && self.calls > 0 {
            let steady = if self.is_pure() { ", and results repeat" } else { "" };
            let name = format!("no violations in {}{steady}", counted(self.calls, "call"));
            self.report.add(Check::new(Verdict::Pass, Layer::Sandbox, name, ""));
        }
        let limits = self.report.usage.as_ref().map(|usage| {
            [
                ("memoryMb", usage.peak_memory_mb.unwrap_or(0.0), f64::from(usage.memory_mb), "MiB"),
                ("timeoutMs", usage.peak_time_ms, usage.timeout_ms as f64, "ms"),
            ]
        });
        for (key, peak, limit, unit) in
            limits.into_iter().flatten().filter(|(_, peak, limit, _)| *peak > SAFE_SHARE * limit)
        {
            let message = format!("a call took {peak:.0} of its {limit} {unit}");
            let check = Check::new(Verdict::Warn, Layer::Sandbox, format!("close to `{key}`"), message);
            self.report
                .add(check.with_hint(format!("Raise `{key}`, to leave room for larger inputs and busier machines.")));
        }
        self.report
    }
}

/// Its own manifest then does not tell all that a call may do.
pub(crate) fn calls_others(contract: &Contract) -> bool {
    contract.workflow().is_some() || !contract.calls.is_empty()
}

/// Waits a second if a result may hold the time, which two calls in a row would both read alike.
pub(crate) fn let_clock_move<'s>(seen: impl IntoIterator<Item = &'s Seen>) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let time = regex(&format!("{}|{}|[0-9]:[0-5][0-9]:[0-5][0-9]", now / 100, now.saturating_sub(100) / 100));
    if seen.into_iter().flat_map(|seen| &seen.outcome).any(|result| time.is_match(&result.to_string())) {
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// A failure if two calls with one input did not end alike.
pub(crate) fn changed(name: &str, first: &Seen, second: &Seen) -> Option<Check> {
    let how = match (&first.outcome, &second.outcome) {
        (Ok(first), Ok(second)) => difference(first, second, "output", true)?,
        (Ok(_), Err(error)) => format!("it failed the second time, with {error}"),
        (Err(_), _) => return None,
    };
    let message = format!("the skill declares no side effects, but the same input gave another result: {how}");
    let hint = "Make the result depend on the input alone, or declare why it does not: `sideEffects: [clock]`.";
    Some(Check::new(Verdict::Fail, Layer::Sandbox, name, message).with_hint(hint))
}
