//! The input schema of a workflow that declares none: the fields that its templates read.

use serde_json::{Value, json};

use super::read::flaw;
use super::{Step, Workflow};
use crate::schema::Flaw;

impl Workflow {
    pub(crate) fn inferred_input_schema(&self) -> Result<Value, Flaw> {
        let mut schema = json!({ "type": "object", "properties": {} });
        let of_steps = self.steps.iter().enumerate().flat_map(|(index, step)| {
            self.reads_of(index).into_iter().map(|(read, is_own)| (read, is_own && step.condition.is_none()))
        });
        let of_result = self.result.iter().flat_map(|result| result.reads("/result")).map(|read| (read, true));
        for (read, is_certain) in of_steps.chain(of_result) {
            let Some(root) = read.root().filter(|name| !self.outputs.contains_key(*name)) else { continue };
            if let Some(meant) = self.meant_output(read.keys, &read.at) {
                let fix = format!("Did you mean `.{meant}`? If it is a field of the input, add an `inputSchema`.");
                return flaw(read.at.clone(), format!("no step has the output `{root}`"), fix);
            }
            let mut object = &mut schema;
            let names = read.keys.iter().take_while(|key| key.parse::<usize>().is_err());
            for name in names.take(crate::json::MAX_DEPTH / 4) {
                object["type"] = "object".into();
                let mut required = object["required"].as_array().cloned().unwrap_or_default();
                if is_certain && !read.is_optional && !required.iter().any(|other| other == name) {
                    required.push(name.as_str().into());
                    object["required"] = required.into();
                }
                object = &mut object["properties"][name];
                if object.is_null() {
                    *object = json!({});
                }
            }
        }
        Ok(schema)
    }

    /// One slip away from an output, though `url` beside `urls` is none. Or the name of another step, with keys after it.
    fn meant_output(&self, keys: &[String], at: &str) -> Option<&str> {
        let name = keys.first()?.to_lowercase();
        let is_near = |output: &&str| {
            let slips = strsim::damerau_levenshtein(&name, &output.to_lowercase());
            slips == 0 || slips == 1 && name.len() > 4 && output.strip_suffix('s') != Some(&name)
        };
        let is_named = |(index, step): &(usize, &Step)| {
            step.name == keys[0] && keys.len() > 1 && !at.starts_with(&format!("/steps/{index}/"))
        };
        let near = self.steps.iter().filter_map(|step| step.output.as_deref()).find(is_near);
        near.or_else(|| self.steps.iter().enumerate().find(is_named)?.1.output.as_deref())
    }
}
