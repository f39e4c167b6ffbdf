//! `--learn`: runs samples, and proposes the schemas and the smallest permissions that fit what they did.

mod guesses;
mod infer;
mod proposal;
mod study;
mod trial;

use skillcell_contract::{Error, Result};

pub(crate) use infer::{closed_object, input_schema, output_schema};
pub use proposal::Proposal;
pub(crate) use study::Lesson;
pub(crate) use trial::add_to;

use crate::cases::{self, Case, Given, TestFolder};
use crate::{Sample, Tester, Verdict, invalid};

impl Tester<'_> {
    /// From the skill's cases and `sample`, or else from its examples. Nothing is changed until the proposal is accepted.
    pub fn learn(&self, sample: Option<&Sample>) -> Result<Proposal> {
        let contract = self.contract()?;
        self.harness.check_usable(&contract)?;
        let TestFolder { fixtures, mut cases, problems, .. } = TestFolder::read(&contract)?;
        if let Some(problem) = problems.into_iter().find(|problem| problem.verdict == Verdict::Fail) {
            return Err(Error { hint: problem.hint, ..invalid(problem.message) });
        }
        if let Some(sample) = sample {
            let mut case = self.gather(&contract, sample, &fixtures)?;
            case.given.files.shadowed = self.shadowed()?;
            cases.push(case);
        }
        if cases.is_empty() {
            for (number, (input, _)) in (1..).zip(cases::examples(&contract)) {
                cases.push(Case::new(
                    format!("example {number}"),
                    input,
                    Given { files: fixtures.clone(), ..Given::default() },
                ));
            }
        }
        if cases.is_empty() {
            return Err(invalid(format!("{} has no case or example to learn from", contract.name))
                .with_hint("Give one with `--input`."));
        }
        let lesson = self.study(&contract, &mut cases)?;
        Proposal::new(&contract, &lesson, &cases)
    }

    /// The user's workspace, unless that is all of home.
    pub(crate) fn shadowed(&self) -> Result<Option<std::path::PathBuf>> {
        let surroundings = skillcell_policy::Surroundings::new(self.user.workspace, self.harness.home())?;
        Ok(surroundings.workspace().map(Into::into))
    }
}
