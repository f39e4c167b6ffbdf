//! Turns one sample command line into a command's templates, its input schema and an input.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::learn::{closed_object, input_schema};
use crate::sources::regex;

#[derive(Default)]
pub(super) struct Signature {
    pub templates: Vec<String>,
    pub input: Map<String, Value>,
    properties: Map<String, Value>,
    required: Vec<String>,
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && word.len() > 1 && word.parse::<f64>().is_err()
}

/// `--max-count` as `maxCount`.
fn field_name(option: &str) -> String {
    let words = option.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words
        .enumerate()
        .map(|(at, word)| if at == 0 { word.to_owned() } else { word[..1].to_uppercase() + &word[1..] })
        .collect()
}

/// A number only if it would be passed on as it was typed.
fn typed(word: &str) -> Value {
    serde_json::from_str::<Value>(word)
        .ok()
        .filter(|value| value.as_number().is_some_and(|number| number.as_str() == word))
        .unwrap_or_else(|| word.into())
}

/// From where the code first has the option in quotes, to the end of that call.
fn declaration<'a>(code: &'a str, option: &str) -> Option<&'a str> {
    let start = code.find(&format!("\"{option}\"")).or_else(|| code.find(&format!("'{option}'")))?;
    code[start..].split(')').next()
}

/// Whether the code says that the option takes no value.
fn is_switch(code: &str, option: &str) -> bool {
    let letters = regex(r#"getopts +["']?:?([A-Za-z:]+)"#).captures(code);
    let in_getopts = letters
        .is_some_and(|found| found[1].contains(&option[1..]) && !found[1].contains(&format!("{}:", &option[1..])));
    let signs = [
        "store_true",
        "store_false",
        "store_const",
        "action=\"count\"",
        "action='count'",
        "is_flag",
        "BooleanOptional",
    ];
    let is_sought = ["\"", "'"].iter().any(|quote| {
        code.contains(&format!("includes({quote}{option}{quote}"))
            || code.contains(&format!("{option}{quote} in sys.argv"))
    });
    in_getopts
        || is_sought
        || declaration(code, option).is_some_and(|rest| signs.iter().any(|sign| rest.contains(sign)))
}

fn long_name(code: &str, option: &str) -> String {
    let long = declaration(code, option)
        .filter(|_| !option.starts_with("--"))
        .and_then(|rest| regex(r#"^[^,]*,\s*["'](--[A-Za-z0-9_-]+)"#).captures(rest));
    field_name(long.as_ref().map_or(option, |long| &long[1]))
}

impl Signature {
    /// `code` is the script's, which may tell what its arguments are called and which take no value.
    pub fn new(words: &[String], code: &str, workspace: &Path) -> Self {
        let positional = regex(r#"add_argument\(\s*["']([A-Za-z][A-Za-z0-9_-]*)["']"#);
        let mut names = positional.captures_iter(code).map(|found| field_name(&found[1]));
        let takes_many = ["nargs", "in sys.argv[1:]", "of process.argv.slice(2)", "$@", "fileinput"]
            .iter()
            .any(|sign| code.contains(sign));
        let is_file = |word: &str| !is_option(word) && workspace.join(word).is_file();

        let (mut signature, mut rest, mut has_options) = (Self::default(), words, true);
        while let Some((word, after)) = rest.split_first() {
            rest = after;
            has_options &= word != "--";
            if word == "--" || has_options && is_option(word) {
                match (
                    word.split_once('='),
                    rest.first().filter(|next| word != "--" && !is_option(next) && !is_switch(code, word)),
                ) {
                    (Some((option, value)), _) => {
                        signature.add(&format!("{option}="), &long_name(code, option), &[value.to_owned()], workspace)
                    }
                    (None, Some(value)) => {
                        signature.templates.push(word.clone());
                        signature.add("", &long_name(code, word), std::slice::from_ref(value), workspace);
                        rest = &rest[1..];
                    }
                    (None, None) => signature.templates.push(word.clone()),
                }
                continue;
            }
            // Files of one kind in a row are a list.
            let is_like = |other: &&String| {
                takes_many
                    && is_file(word)
                    && is_file(other)
                    && Path::new(other).extension() == Path::new(word).extension()
            };
            let values = Vec::from_iter([word].into_iter().chain(rest.iter().take_while(is_like)).cloned());
            rest = &rest[values.len() - 1..];
            let usual = match workspace.join(word) {
                _ if values.len() > 1 => "files",
                path if !word.is_empty() && path.is_dir() => "folder",
                path if path.is_file() => "file",
                _ if typed(word).is_number() => "number",
                _ => "value",
            };
            signature.add("", &names.next().unwrap_or_else(|| usual.into()), &values, workspace);
        }
        signature
    }

    /// With a `start`, the argument can be left out.
    fn add(&mut self, start: &str, name: &str, words: &[String], workspace: &Path) {
        let name = if name.is_empty() { "value" } else { name };
        let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
        let name = names.find(|name| !self.input.contains_key(name)).unwrap_or_default();
        let (word, path) = (&words[0], workspace.join(&words[0]));
        let is_new_file =
            word.starts_with('/') && path.extension().is_some() && path.parent().is_some_and(Path::is_dir);
        let (value, read) = (typed(word), json!({ "type": "string", "format": "path" }));
        let (schema, value) = match () {
            () if words.len() > 1 => (json!({ "type": "array", "items": read, "minItems": 1 }), json!(words)),
            () if !word.is_empty() && !value.is_number() && word != "/" && path.exists() => (read, value),
            () if is_new_file => (json!({ "type": "string", "format": "path", "x-access": "write" }), value),
            () => (input_schema(&[&value]), value),
        };
        self.templates.push(format!("{start}{{{{ .{name} }}}}"));
        self.required.extend(start.is_empty().then(|| name.clone()));
        self.properties.insert(name.clone(), schema);
        self.input.insert(name, value);
    }

    pub fn schema(&self) -> Value {
        closed_object(self.properties.clone(), &Vec::from_iter(&self.required))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_becomes_fields() {
        let folder = tempfile::tempdir().unwrap();
        ["a.csv", "b.csv"].iter().for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
        let code = r#"add_argument("-n", "--max-count") add_argument("-v", action="store_true") add_argument("tables", nargs="+")"#;
        let words = "-n 3 --sep=, -v a.csv b.csv 007".split(' ').map(String::from).collect::<Vec<_>>();
        let signature = Signature::new(&words, code, folder.path());
        assert_eq!(signature.templates.join(" "), "-n {{ .maxCount }} --sep={{ .sep }} -v {{ .tables }} {{ .value }}");
        assert_eq!(
            json!(signature.input),
            json!({ "maxCount": 3, "sep": ",", "tables": ["a.csv", "b.csv"], "value": "007" })
        );
        assert_eq!(signature.schema()["required"], json!(["maxCount", "tables", "value"]));
    }
}
