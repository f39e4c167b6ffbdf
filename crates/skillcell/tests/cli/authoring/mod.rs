//! `init`, `lint`, `test`, and debugging.

mod cases;
mod debugging;
mod faults;
mod fuzzing;
mod init;
mod learning;
mod linting;
mod recording;

use crate::support::*;

/// An input schema that `lint` has nothing against.
const TEXT: &str = "inputSchema: {type: object, properties: {text: {type: string, maxLength: 40}}, required: [text], additionalProperties: false}";

impl World {
    /// The line is split as a shell would.
    fn line(&self, line: &str) -> Ran {
        finish(self.command(&[]).args(shlex::split(line).unwrap()))
    }

    fn case(&self, text: &str) -> &Self {
        self.write("skill/test/case.yaml", text);
        self
    }
}

impl Ran {
    /// What it printed, which must have each of `parts`.
    #[track_caller]
    fn says(&self, status: i32, parts: &[&str]) -> String {
        let printed = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.status, status, "{printed}");
        parts.iter().for_each(|part| assert_has(&printed, part));
        printed
    }
}
