//! Our entry among an agent's hooks.

use clap::ValueEnum;
use jsonc_parser::ast::{self, Object};
use jsonc_parser::common::{Range, Ranged};
use serde_json::{Value, json};

use super::json::{Document, edit_object, only, splice};
use super::{Client, NAME};

/// Where our hook stands in the text.
struct Found {
    command: Range,
    /// It and what it is in, from the inside out, for as long as they hold nothing else.
    nesting: Vec<Range>,
}

struct Hook {
    client: Client,
    /// What follows the program in `command`.
    ending: String,
    command: String,
}

/// Sets the hook, or removes it.
pub fn edit(text: &str, client: Client, program: &str, is_wanted: bool) -> Result<String, String> {
    let ending = format!(" hook {}", client.to_possible_value().expect("each has a name").get_name());
    let hook = Hook { client, command: format!("{program}{ending}"), ending };
    let edited = edit_object(text, is_wanted, |document, root| hook.edit(document, root, is_wanted))?;
    if client != Client::Cursor || !is_wanted {
        return Ok(edited);
    }
    edit_object(&edited, true, |document, root| {
        Ok(only(root, "version")?.map_or_else(|| document.insert(root, "version", &1.into()), |_| edited.clone()))
    })
}

impl Hook {
    fn entry(&self) -> Value {
        let hook = json!({ "type": "command", "command": self.command });
        match self.client {
            Client::Claude => json!({ "matcher": "Bash|Monitor", "hooks": [hook] }),
            Client::Codex => json!({ "matcher": "Bash", "hooks": [hook] }),
            Client::Cursor => json!({ "command": self.command }),
            Client::Vscode => hook,
        }
    }

    /// Other programs have a `hook` command too.
    fn is_ours(&self, command: &str) -> bool {
        let words = command.strip_suffix(&self.ending).and_then(shlex::split).unwrap_or_default();
        command == self.command || words.last().is_some_and(|file| file.rsplit('/').next() == Some(NAME))
    }

    fn edit(&self, document: &Document<'_>, root: &Object<'_>, is_wanted: bool) -> Result<String, String> {
        let event = if self.client == Client::Cursor { "beforeShellExecution" } else { "PreToolUse" };
        let (text, entry) = (document.text, self.entry());
        let add = |added: String| Ok(if is_wanted { added } else { text.into() });
        let Some(section) = only(root, "hooks")? else {
            return add(document.insert(root, "hooks", &json!({ event: [entry] })));
        };
        let events = section.value.as_object().ok_or("`hooks` is not an object")?;
        let Some(ours) = only(events, event)? else { return add(document.insert(events, event, &json!([entry]))) };
        let list = ours.value.as_array().ok_or_else(|| format!("`{event}` is not a list"))?;
        let Some(Found { command, mut nesting }) = self.find(&list.elements) else {
            return add(document.prepend(list, &entry));
        };
        if is_wanted {
            let wanted = Value::from(&*self.command);
            let is_same = serde_json::from_str(&text[command.start..command.end]).is_ok_and(|it: Value| it == wanted);
            return Ok(if is_same {
                text.into()
            } else {
                splice(text, command.start, command.end, &wanted.to_string())
            });
        }
        if list.elements.len() == 1 && nesting.last() == Some(&list.elements[0].range()) {
            nesting.push(ours.range());
            nesting.extend((events.properties.len() == 1).then_some(section.range()));
        }
        let hook = nesting[0];
        let has_no_comment =
            |it: &Range| !text[it.start..hook.start].contains('/') && !text[hook.end..it.end].contains('/');
        Ok(document.remove(nesting.into_iter().rfind(has_no_comment).unwrap_or(hook)))
    }

    /// Among hooks, or among groups of them.
    fn find(&self, elements: &[ast::Value<'_>]) -> Option<Found> {
        elements.iter().filter_map(|element| element.as_object()).find_map(|object| {
            if let Some(command) = object.get_string("command").filter(|command| self.is_ours(&command.value)) {
                return Some(Found { command: command.range, nesting: vec![object.range] });
            }
            let group = &object.get_array("hooks")?.elements;
            let mut found = self.find(group)?;
            found.nesting.extend((group.len() == 1).then_some(object.range));
            Some(found)
        })
    }
}
