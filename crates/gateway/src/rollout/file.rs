//! Edits a route table in its file, keeping the comments and the other skills' lines.

use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};
use skillcell_contract::folders::lock_folder;
use skillcell_contract::yaml_lines::{depth_of, entry};
use skillcell_contract::{Draft, Error, Result, text};

use super::notice::Notice;
use super::steps::Step;
use super::table::{Table, Versions};

pub(super) fn edit(file: &Path, skill: &str, step: &Step) -> Result<Notice> {
    let failed = |error: std::io::Error| {
        Error::unexpected(format_args!("write {}", file.display()), error)
            .with_hint("Where the file is read-only, as a ConfigMap is, keep the table in Redis with `--redis`.")
    };
    let real = file.canonicalize().or_else(|_| std::path::absolute(file)).map_err(failed)?;
    // The file itself is replaced, so it cannot hold the lock.
    let _turn = lock_folder(real.parent().unwrap_or(&real)).map_err(failed)?;
    let mut table = if real.exists() { Table::read(file)? } else { Table::default() };
    let notice = table.take(skill, step)?;
    let bytes = std::fs::read(&real).unwrap_or_default();
    let written = text::decode(&bytes).unwrap_or_default();
    let is_json = written.trim_start().starts_with('{') || real.extension().is_some_and(|end| end == "json");
    let editions = match is_json {
        true => [None, Some(format!("{:#}\n", json!(table)))],
        false => [splice(&written, skill, &table.skills[skill]), Some(rewrite(&written, &table))],
    };
    for edition in editions.into_iter().flatten() {
        let edition = edition.replace('\n', text::line_end(&written));
        let draft = || Draft::new(&real, 0o600)?.inheriting()?.write(edition.as_bytes());
        let draft = draft().map_err(failed)?;
        if Table::read(draft.path()).is_ok_and(|read| read == table) {
            return draft.commit().map(|()| notice).map_err(failed);
        }
    }
    Err(Error::unexpected("write the route table", "it does not read back the same"))
}

fn comments(lines: &[&str], margin: &str) -> String {
    let comment = |line: &&str| Some(format!("{margin}#{}\n", format!(" {}", line.trim()).split_once(" #")?.1));
    lines.iter().filter_map(comment).collect()
}

/// Replaces one skill's lines in a table that is written in block style.
fn splice(written: &str, skill: &str, versions: &Versions) -> Option<String> {
    let lines: Vec<&str> = written.lines().collect();
    let all = entry(&lines, 0..lines.len(), 0, "skills")?;
    let depth = depth_of(&lines[all.start + 1..all.end]);
    let Range { start, end } = entry(&lines, all.start + 1..all.end, depth, skill).unwrap_or(all.end..all.end);
    let (margin, join) = (" ".repeat(depth), |lines: &[&str]| lines.iter().flat_map(|it| [*it, "\n"]).collect());
    let kept = comments(&lines[start..end], &margin);
    let parts: [String; 4] = [join(&lines[..start]), kept, block(skill, versions, &margin), join(&lines[end..])];
    Some(parts.concat())
}

fn rewrite(written: &str, table: &Table) -> String {
    let mut text = comments(&Vec::from_iter(written.lines()), "");
    for (key, value) in json!(table).as_object().into_iter().flatten().filter(|(key, _)| *key != "skills") {
        text += &format!("{key}: {}\n", flow(value));
    }
    table.skills.iter().fold(text + "skills:\n", |text, (skill, versions)| text + &block(skill, versions, "  "))
}

fn block(skill: &str, versions: &Versions, margin: &str) -> String {
    let is_word = skill.starts_with(char::is_alphabetic) && !["true", "false", "null"].contains(&skill);
    let head = if is_word { format!("{margin}{skill}:\n") } else { format!("{margin}\"{skill}\":\n") };
    let line = |(version, route)| format!("{margin}{margin}{version}: {}\n", flow(&json!(route)));
    std::iter::once(head).chain(versions.iter().map(line)).collect()
}

fn flow(value: &Value) -> String {
    let Value::Object(members) = value else { return value.to_string() };
    format!("{{{}}}", Vec::from_iter(members.iter().map(|(key, value)| format!("{key}: {value}"))).join(", "))
}
