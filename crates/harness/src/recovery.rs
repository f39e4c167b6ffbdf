//! What is done about a failed run: `retry` and `fallback`.

use std::time::{Duration, Instant};

use serde_json::Value;
use skillcell_contract::{Contract, Error, ErrorCode, Fallback, Result, Retry};

use crate::course::{Course, Serving};
use crate::home::random_bytes;
use crate::wait::wait;
use crate::{FallbackUsed, Granted, Skill};

pub(crate) const MAX_FALLBACKS: usize = 4;

/// Not bad input, a denial or a cancellation, which the caller must hear of, nor a fault of ours.
fn is_recoverable(error: &Error) -> bool {
    match error.code {
        ErrorCode::Cancelled => false,
        ErrorCode::UnexpectedError | ErrorCode::SandboxUnavailable => error.retryable,
        _ => error.code.exit_status() == 2,
    }
}

pub(crate) fn is_worth_retrying(error: &Error) -> bool {
    use ErrorCode::{ExecutionFailed, RateLimitExceeded, ServiceUnavailable, Timeout};
    let may_pass = matches!(error.code, ExecutionFailed | Timeout | ServiceUnavailable | RateLimitExceeded);
    is_recoverable(error) && (error.retryable || may_pass)
}

/// Between half and all of a wait that doubles, so that calls that failed together do not come back together.
pub(crate) fn back_off(retry: Retry, attempts: u32) -> Duration {
    let full = (u64::from(retry.backoff_ms) << (attempts - 1)).min(retry.max_backoff_ms.into());
    Duration::from_millis(full).mul_f64(0.5 + f64::from(random_bytes::<1>()[0]) / 510.0)
}

impl Course<'_> {
    /// The call keeps its slot while it backs off, so a failing skill is not sent more work.
    pub fn run_with_retries(&mut self, skill: &Skill, input: Value, granted: &Granted) -> Result<Value> {
        let Some(retry) = skill.retry else { return self.attempt(skill, input, granted) };
        let (runs, mut attempts) = (self.runs, 0);
        loop {
            let outcome = self.attempt(skill, input.clone(), granted);
            attempts += 1;
            if attempts > 1 && self.failed.is_empty() {
                self.reply.meta.attempts = Some(attempts);
            }
            let Err(error) = outcome else { return outcome };
            let pause = back_off(retry, attempts);
            let resume = Instant::now() + pause;
            let has_more = attempts < retry.attempts.get() && self.deadline.is_none_or(|deadline| resume < deadline);
            let has_run = self.runs == runs + attempts;
            if !(has_more && has_run && !self.is_spent && is_worth_retrying(&error)) {
                return Err(error);
            }
            let (code, pause) = (error.code.as_str(), pause.as_millis());
            self.warn(format!("attempt {attempts} failed with {code}; trying again in {pause} ms"));
            wait(None, self.call.cancel, Some(resume))?;
        }
    }

    /// If the fallback fails too, the caller gets the first `error`.
    pub fn fall_back(
        &mut self,
        skill: &Skill,
        input: Option<Value>,
        error: Error,
        serving: Serving<'_>,
    ) -> Result<Value> {
        let Some(fallback) = skill.fallback.as_ref().filter(|_| is_recoverable(&error)) else { return Err(error) };
        self.failed.push(skill.clone());
        let answer = match fallback {
            Fallback::Result(result) => Ok((None, result.clone())),
            Fallback::Skill(name) => self.find_fallback(skill, name).and_then(|other| {
                self.approve_borrowed(skill, std::slice::from_ref(name), &*self.standing(skill)?)?;
                self.approved.clear();
                let result = self.ask(&other, input.unwrap_or_default(), serving)?;
                skill.output_schema.as_ref().map(|schema| schema.release(&result)).transpose()?;
                let deeper = self.reply.meta.fallback.take();
                Ok((deeper.map_or_else(|| Some(other.name.clone()), |deeper| deeper.skill), result))
            }),
        };
        match answer {
            Ok((skill, result)) => {
                self.reply.meta.fallback = Some(FallbackUsed { skill, cause: error.code });
                Ok(result)
            }
            Err(second) if second.code == ErrorCode::Cancelled => Err(second),
            Err(second) => {
                self.reply.meta.fallback = None;
                // A log line can reach the caller.
                let cause = if self.call.remote { second.code.as_str().into() } else { second.to_string() };
                self.warn(format!("the fallback of {} did not answer: {cause}", skill.name));
                Err(Error { retryable: error.retryable && !self.is_spent, ..error })
            }
        }
    }

    /// For a call whose end may never be heard of. What the skills that it calls do is not known beforehand.
    pub fn may_have_effects(&self, skill: &Skill, depth: usize) -> bool {
        let by_fallback = || match skill.fallback_skill() {
            Some(name) if depth < MAX_FALLBACKS => {
                self.harness.find_named(skill, name, self.call).is_ok_and(|it| self.may_have_effects(&it, depth + 1))
            }
            _ => false,
        };
        let granted = self.harness.grants.current(skill).ok();
        granted.is_none_or(|it| crate::attempt::has_effects(&skill.side_effects, &it.with(&self.call.grants)))
            || skill.workflow().is_some()
            || !skill.calls.is_empty()
            || by_fallback()
    }

    fn find_fallback(&self, skill: &Contract, name: &str) -> Result<Skill> {
        let other = self.harness.find_named(skill, name, self.call)?;
        let refuse = |message: &str| Err(Error::new(ErrorCode::InvalidManifest, message));
        if self.failed.iter().any(|failed| failed.name == other.name && failed.version == other.version) {
            return refuse("the fallbacks form a loop");
        }
        if self.failed.len() > MAX_FALLBACKS {
            return refuse(&format!("the fallbacks form a chain of more than {MAX_FALLBACKS}"));
        }
        // Nobody approved it by installing it, and it needs no grant to change the workspace.
        if other.files.root().is_none() && other.side_effects.any() {
            return refuse("a bundled skill with side effects cannot be a fallback");
        }
        let granted = self.harness.grants.current(&other)?;
        if self.is_spent && crate::attempt::has_effects(&other.side_effects, &granted.with(&self.call.grants)) {
            let message = "it could repeat a side effect, and the failure was not `retryable`";
            return Err(Error::new(ErrorCode::ExecutionFailed, message));
        }
        Ok(other)
    }
}
