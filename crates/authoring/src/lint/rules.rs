//! The rules, and how to put right what each finds.

use serde::Serialize;

use super::Level;

#[derive(Serialize)]
pub struct Rule {
    pub name: &'static str,
    /// Unless the settings give another.
    pub level: Level,
    pub finds: &'static str,
    pub fix: &'static str,
}

pub static RULES: [&Rule; 13] = [
    &OPEN_OBJECT,
    &UNBOUNDED_STRING,
    &UNFORMATTED_STRING,
    &ANY_HOST,
    &UNDECLARED_VARIABLE,
    &UNUSED_PERMISSION,
    &ERROR_CODE_NAME,
    &LONG_TIMEOUT,
    &MISSING_OWNERS,
    &VAGUE_NAME,
    &WORLD_WRITABLE,
    &UNUSED_SKILL,
    &COST_ESTIMATE,
];

pub(super) static OPEN_OBJECT: Rule = Rule {
    name: "open-object",
    level: Level::Error,
    finds: "An object of the input takes fields that its schema does not name",
    fix: "Add `additionalProperties: false`, or give `additionalProperties` a schema if it is a map.",
};
pub(super) static UNBOUNDED_STRING: Rule = Rule {
    name: "unbounded-string",
    level: Level::Warn,
    finds: "A string of the input can have any length",
    fix: "Add `maxLength`, or list the values in `enum`.",
};
pub(super) static UNFORMATTED_STRING: Rule = Rule {
    name: "unformatted-string",
    level: Level::Warn,
    finds: "A string is named like an address, date or path, but takes any text",
    fix: "Add that `format`, or a `pattern`.",
};
pub(super) static ANY_HOST: Rule = Rule {
    name: "any-host",
    level: Level::Error,
    finds: "The skill may reach any host, or send a secret there",
    fix: "List the hosts that it needs. `skillcell test --learn` finds them.",
};
pub(super) static UNDECLARED_VARIABLE: Rule = Rule {
    name: "undeclared-variable",
    level: Level::Error,
    finds: "The code reads a variable that is never passed in",
    fix: "Declare it in `sandbox.env`, or in `sandbox.secrets` if it is a credential.",
};
pub(super) static UNUSED_PERMISSION: Rule = Rule {
    name: "unused-permission",
    level: Level::Warn,
    finds: "The code never mentions a permission that the manifest asks for",
    fix: "Remove it. `skillcell test --learn` shows what the cases really use.",
};
pub(super) static ERROR_CODE_NAME: Rule = Rule {
    name: "error-code-name",
    level: Level::Warn,
    finds: "An error code is not UPPER_SNAKE, so callers get EXECUTION_FAILED instead",
    fix: "Write it in capitals, digits and `_`, as in `NOT_FOUND`.",
};
pub(super) static LONG_TIMEOUT: Rule = Rule {
    name: "long-timeout",
    level: Level::Warn,
    finds: "The time limit is above 80% of the gateway's",
    fix: "Lower `timeoutMs`, so that callers get the skill's own TIMEOUT, or set `gatewayTimeout` to your gateway's.",
};
pub(super) static MISSING_OWNERS: Rule = Rule {
    name: "missing-owners",
    level: Level::Warn,
    finds: "No file says who maintains the skill",
    fix: "Add a file called OWNERS with a name or address on each line, in its folder or above it in the repository.",
};
pub(super) static VAGUE_NAME: Rule = Rule {
    name: "vague-name",
    level: Level::Warn,
    finds: "The name or description does not tell an agent when to use the skill",
    fix: "Name what it does and to what, as in `count-words`, and describe that in a sentence.",
};
pub(super) static WORLD_WRITABLE: Rule = Rule {
    name: "world-writable",
    level: Level::Error,
    finds: "Any user of the machine can change a file of the skill",
    fix: "Run `chmod -R o-w` on the skill's folder.",
};
pub(super) static UNUSED_SKILL: Rule = Rule {
    name: "unused-skill",
    level: Level::Warn,
    finds: "The audit log has no call of the skill for 30 days",
    fix: "Uninstall it, or mark it `deprecated`. `unusedDays` sets the period.",
};
pub(super) static COST_ESTIMATE: Rule = Rule {
    name: "cost-estimate",
    level: Level::Warn,
    finds: "`costEstimate` is far from the costs in the audit log",
    fix: "Set `costEstimate` to what calls really cost. `costFactor` sets how far is far.",
};
