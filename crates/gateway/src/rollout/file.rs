//! Edits a route table in its file, keeping the comments and the other skills' lines.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use skillcell_contract::{Error, Result, text};

use super::notice::Notice;
use super::steps::Step;
use super::table::{Table, Versions};

pub(super) fn edit(file: &Path, skill: &str, step: &Step) -> Result<Notice> {
    let failed = |error: std::io::Error| {
        Error::unexpected(format_args!("write {}", file.display()), error)
            .with_hint("Where the file is read-only, as a ConfigMap is, keep the table in Redis with `--redis`.")
    };
    let real = file.canonicalize().or_else(|_| std::path::absolute(file)).map_err(failed)?;
    let folder = real.parent().unwrap_or(&real);
    // The file itself is replaced, so it cannot hold the lock.
    let turn = crate::files::make_private(folder).and_then(|()| File::open(folder)).map_err(failed)?;
    turn.lock().map_err(failed)?;
    let old = real.metadata().ok();
    let mut table = if old.is_some() { Table::read(file)? } else { Table::default() };
    let notice = table.take(skill, step)?;
    let bytes = std::fs::read(&real).unwrap_or_default();
    let written = text::decode(&bytes).unwrap_or_default();
    let is_json = written.trim_start().starts_with('{') || real.extension().is_some_and(|end| end == "json");
    let editions = match is_json {
        true => [None, Some(format!("{:#}\n", json!(table)))],
        false => [splice(&written, skill, &table.skills[skill]), Some(rewrite(&written, &table))],
    };
    for edition in editions.into_iter().flatten() {
        let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
        draft.write_all(edition.as_bytes()).map_err(failed)?;
        if Table::read(draft.path()).is_ok_and(|read| read == table) {
            old.map_or(Ok(()), |old| draft.as_file().set_permissions(old.permissions())).map_err(failed)?;
            draft.as_file().sync_all().and_then(|()| Ok(draft.persist(&real)?)).map_err(failed)?;
            return Ok(notice);
        }
    }
    Err(Error::unexpected("write the route table", "it does not read back the same"))
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn has_content(line: &str) -> bool {
    line.trim_start().chars().next().is_some_and(|first| first != '#')
}

fn sets(line: &str, key: &str) -> bool {
    line.split_once(':').is_some_and(|(name, _)| name.trim().trim_matches(['"', '\'']) == key)
}

/// The index after the last line of the block that starts at `start`.
fn end_of_block(lines: &[&str], start: usize) -> usize {
    let later = (start + 1..lines.len()).filter(|at| has_content(lines[*at]));
    later.take_while(|at| indent(lines[*at]) > indent(lines[start])).last().unwrap_or(start) + 1
}

fn comments(lines: &[&str], margin: &str) -> String {
    let comment = |line: &&str| Some(format!("{margin}#{}\n", format!(" {}", line.trim()).split_once(" #")?.1));
    lines.iter().filter_map(comment).collect()
}

/// Replaces one skill's lines in a table that is written in block style.
fn splice(written: &str, skill: &str, versions: &Versions) -> Option<String> {
    let lines: Vec<&str> = written.lines().collect();
    let top = lines.iter().position(|line| indent(line) == 0 && sets(line, "skills"))?;
    let last = end_of_block(&lines, top);
    let depth = lines[top + 1..last].iter().find(|line| has_content(line)).map_or(2, |line| indent(line));
    let start = (top + 1..last).find(|at| indent(lines[*at]) == depth && sets(lines[*at], skill));
    let (start, end) = start.map_or((last, last), |start| (start, end_of_block(&lines, start)));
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
