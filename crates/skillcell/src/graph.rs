//! Draws a workflow: a row for each step, and a line down from each to those that wait for it.

use skillcell_contract::workflow::Workflow;

use crate::output;

pub fn draw(workflow: &Workflow) -> String {
    let mut order: Vec<usize> = (0..workflow.steps.len()).collect();
    order.sort_by_key(|step| workflow.steps[*step].stage);
    let mut left: Vec<usize> = workflow.followers().iter().map(Vec::len).collect();
    // Each column carries the line of one step, until the last that waits for it.
    let mut columns: Vec<Option<usize>> = Vec::new();
    let row = |index: usize| {
        let step = &workflow.steps[index];
        step.waits_for.iter().for_each(|source| left[*source] -= 1);
        let is_source = |column: &Option<usize>| column.is_some_and(|source| step.waits_for.contains(&source));
        let ends = |column: &Option<usize>| column.is_some_and(|source| left[source] == 0);
        let own = columns.iter().position(ends).or_else(|| columns.iter().position(Option::is_none));
        let own = own.unwrap_or(columns.len());
        columns.resize(columns.len().max(own + 1), None);
        let joined = || (0..columns.len()).filter(|at| *at == own || is_source(&columns[*at]));
        let (first, last) = (joined().min().unwrap_or(own), joined().max().unwrap_or(own));
        let mut lines = String::from("  ");
        for (at, column) in columns.iter().enumerate() {
            let side = usize::from(at > first) + usize::from(at == last);
            lines.push(match column {
                _ if at == own => '●',
                Some(_) if !is_source(column) => '│',
                Some(_) if ends(column) => ['╰', '┴', '╯'][side],
                Some(_) => ['├', '┼', '┤'][side],
                None if (first..last).contains(&at) => '─',
                None => ' ',
            });
            lines.push(if (first..last).contains(&at) { '─' } else { ' ' });
        }
        columns.iter_mut().filter(|column| ends(column)).for_each(|column| *column = None);
        columns[own] = Some(index).filter(|_| left[index] > 0);
        let output = step.output.iter().map(|name| format!(" → .{name}")).collect::<String>();
        [lines, step.name.clone(), format!("{}{output}", step.action.skill), notes(workflow, index)]
    };
    output::table(order.into_iter().map(row).collect())
}

/// The keys that say when and how often it runs, as they were written.
fn notes(workflow: &Workflow, index: usize) -> String {
    let note = |key: &str| {
        let value = workflow.written["steps"][index].get(key)?;
        let value = value.get("skill").unwrap_or(value);
        Some(format!("{key}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    };
    Vec::from_iter(["if", "for_each", "retry", "timeoutMs", "on_failure", "undo"].into_iter().filter_map(note))
        .join("; ")
}
