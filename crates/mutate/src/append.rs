//! Adds steps to a scenario's file, and leaves every other character of it as it is.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_manifest::{Node, Problem, Source, documents, extent, to_yaml};
use itertools::Itertools;
use serde_json::Value;

fn with_steps(root: &Node, steps: &[Value]) -> Option<String> {
    let (text, list) = (&root.at.source.text, root.get("steps")?);
    let Some(start) = Some(list.at.range.start).filter(|start| !text[*start..].starts_with('[')) else {
        let close = extent(list).end - 1;
        let comma = if text[..close].trim_end().ends_with(',') { " " } else { ", " };
        return Some(format!("{}{comma}{}{}", &text[..close], steps.iter().join(", "), &text[close..]));
    };
    // The list ends before the next key of the scenario, and before the comments and empty lines that lead to it.
    let next = root.entries().iter().map(|entry| &entry.key.at).find(|key| key.range.start > start);
    let limit = next.map_or(text.len(), |key| key.line_start());
    let is_outside = |line: &&str| line.trim().is_empty() || line.starts_with('#') || line.starts_with("...");
    let end = limit - text[..limit].split_inclusive('\n').rev().take_while(is_outside).map(str::len).sum::<usize>();
    let first = text[list.at.line_start()..].lines().find(|line| line.trim_start().starts_with('-'))?;
    let (indent, newline) = (&first[..first.find('-')?], if text.contains("\r\n") { "\r\n" } else { "\n" });
    let added: String = to_yaml(&steps.into()).lines().map(|line| format!("{indent}{line}{newline}")).collect();
    let gap = if text[..end].ends_with('\n') { "" } else { newline };
    Some(format!("{}{gap}{added}{}", &text[..end], &text[end..]))
}

pub(crate) fn append_steps(path: &Path, name: &str, steps: &[Value]) -> Result<()> {
    let (bytes, source) = (fs::read(path)?, Source::read(path, name)?);
    let root = documents(&source)?.into_iter().next().filter(|root| root.get("extends").is_none());
    let mut wanted = root.as_ref().map(Node::json).unwrap_or_default();
    wanted["steps"].as_array_mut().into_iter().for_each(|all| all.extend_from_slice(steps));
    let reads_as_wanted =
        |text: &String| documents(&Source::new(name, text.clone())).is_ok_and(|all| all[0].json() == wanted);
    let text = root.as_ref().and_then(|root| with_steps(root, steps)).filter(reads_as_wanted);
    let Some((mark, text)) = bytes.strip_suffix(source.text.as_bytes()).zip(text) else {
        bail!(Problem::new(format!("cannot add steps to {name} without changing the rest of it; paste them by hand")));
    };
    let cannot = |error: std::io::Error| Problem::new(format!("cannot write {name}, so it is as it was: {error}"));
    Ok(fencecheck_output::write_whole(path, [mark, text.as_bytes()].concat()).map_err(cannot)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_new_steps_are_added() {
        for (before, after) in [
            (
                "steps:\n  - name: a # why\n\n# next\nprobe: {}\n",
                "steps:\n  - name: a # why\n  - name: b\n\n# next\nprobe: {}\n",
            ),
            ("steps:\r\n- name: |\r\n    a\r\n", "steps:\r\n- name: |\r\n    a\r\n- name: b\r\n"),
            ("steps:\n  - {name: a}", "steps:\n  - {name: a}\n  - name: b\n"),
            ("steps: [{name: a}] # all", "steps: [{name: a}, {\"name\":\"b\"}] # all"),
        ] {
            let root = documents(&Source::new("a", before.to_owned())).unwrap().remove(0);
            assert_eq!(with_steps(&root, &[serde_json::json!({"name": "b"})]).unwrap(), after);
        }
    }
}
