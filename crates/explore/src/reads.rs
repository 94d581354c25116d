//! Guesses a schema from how a policy reads an object or its params, for a kind that came with none.

use std::collections::HashMap;

use fencecheck_api::Object;
use fencecheck_case::cel::tokens;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::words::{conditions, unquoted};

const ITEM: &str = "*";
const MACROS: [&str; 5] = ["all", "exists", "exists_one", "map", "filter"];

/// A root such as `params`, and then keys.
type Path = Vec<String>;

/// The schema of `object` or of `params`. A string that is read as a number or a quantity has that as its `format`.
pub(crate) fn guessed_schema<'a>(policies: impl IntoIterator<Item = &'a Value>, root: &str) -> Value {
    let mut schema = json!({"type": "object"});
    for policy in policies {
        let mut scope: HashMap<String, Vec<Path>> = HashMap::new();
        scope.extend(
            [("object", "object"), ("oldObject", "object"), ("params", "params")]
                .map(|(name, root)| (name.into(), vec![vec![root.into()]])),
        );
        for (pointer, expression) in conditions(policy) {
            let reads = reads_in(expression, &mut scope);
            reads.iter().filter(|it| it.path[0] == root).for_each(|it| add(&mut schema, &it.path[1..], &it.guess));
            if pointer.starts_with("/spec/variables/") {
                let name = policy.text(&pointer.replace("/expression", "/name"));
                let results = reads.into_iter().filter(|it| it.may_be_the_result).map(|it| it.path);
                scope.insert(format!("variables.{name}"), results.unique().collect());
            }
        }
    }
    schema
}

struct Read {
    path: Path,
    guess: Value,
    may_be_the_result: bool,
}

fn reads_in(expression: &str, scope: &mut HashMap<String, Vec<Path>>) -> Vec<Read> {
    let all = tokens(expression);
    let is_optional_mark = |at: usize| all[at].text == "?" && at > 0 && matches!(all[at - 1].text, "." | "[");
    let words = (0..all.len()).filter(|at| !is_optional_mark(*at)).map(|at| all[at].text).collect_vec();
    let word = |at: usize| words.get(at).copied().unwrap_or_default();
    let mut reads = Vec::new();
    for start in (0..words.len()).filter(|at| word(at.wrapping_sub(1)) != ".") {
        let (name, mut end) = match word(start) {
            "variables" => (format!("variables.{}", word(start + 2)), start + 3),
            name => (name.to_owned(), start + 1),
        };
        let Some(mut paths) = scope.get(&name).cloned() else { continue };
        let mut default = "";
        loop {
            let (key, length) = match (word(end), word(end + 1), word(end + 2)) {
                (".", "orValue", "(") => {
                    default = word(end + 3);
                    end += words[end..].iter().position(|it| *it == ")").map_or(words.len(), |at| at + 1);
                    continue;
                }
                (".", key, next) if next != "(" => (key.to_owned(), 2),
                ("[", key, "]") => (unquoted(key).unwrap_or_else(|| ITEM.into()), 3),
                _ => break,
            };
            paths.iter_mut().for_each(|path| path.push(key.clone()));
            end += length;
        }
        let before = [word(start.wrapping_sub(2)), word(start.wrapping_sub(1))];
        let after = [word(end), word(end + 1)];
        if after[0] == "." && MACROS.contains(&after[1]) {
            let items = paths.iter().map(|path| [&path[..], &[ITEM.into()]].concat());
            scope.insert(word(end + 3).into(), items.collect());
        }
        let guess = guess(before, after, default, words.len() == end - start);
        let may_be_the_result =
            before[0] != "has" && paths.iter().all(|path| path.len() < 12) && matches!(after[0], "" | ":" | "+" | ")");
        reads.extend(paths.into_iter().map(|path| Read { path, guess: guess.clone(), may_be_the_result }));
    }
    reads
}

fn guess(before: [&str; 2], after: [&str; 2], default: &str, is_alone: bool) -> Value {
    let compares = |word: &str| ["<", "<=", ">", ">=", "*", "-"].contains(&word);
    let is_number = |word: &str| word.parse::<i64>().is_ok();
    let is_flag = |word: &str| matches!(word, "true" | "false");
    let joins = |word: &str| matches!(word, "&&" | "||" | "!" | "?" | "" | ",");
    match before {
        ["has", "("] => json!({}),
        _ if after[0] == "." && (MACROS.contains(&after[1]) || after[1] == "join")
            || before[1] == "in"
            || default == "[" =>
        {
            json!({"type": "array"})
        }
        ["int" | "double", "("] => json!({"type": "string", "format": "number"}),
        ["quantity" | "isQuantity", "("] => json!({"type": "string", "format": "quantity"}),
        ["matches", "("] => json!({"type": "string", "format": "regex"}),
        _ if after[0] == "." => json!({}),
        _ if compares(before[1])
            || compares(after[0])
            || is_number(default)
            || after[0].ends_with('=') && is_number(after[1]) =>
        {
            json!({"type": "integer"})
        }
        _ if is_flag(default) || after[0].ends_with('=') && is_flag(after[1]) => json!({"type": "boolean"}),
        _ if !is_alone && joins(before[1]) && (joins(after[0]) || after[0] == ")") && before[1] != "?" => {
            json!({"type": "boolean"})
        }
        _ => json!({}),
    }
}

fn add(schema: &mut Value, path: &[String], guess: &Value) {
    match path.split_first() {
        None if schema["type"].is_null() => schema.clone_from(guess),
        None => {}
        Some((key, rest)) if key == ITEM => {
            schema["type"] = "array".into();
            add(&mut schema["items"], rest, guess);
        }
        Some((key, rest)) => {
            schema["type"] = "object".into();
            add(&mut schema["properties"][key], rest, guess);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_follows_variables_and_macros() {
        let policy = json!({"spec": {
            "variables": [{"name": "limits", "expression": "has(params.spec) ? params.spec : {}"}],
            "validations": [{"expression": "variables.limits.labels.all(l, l.key in object.metadata.labels) && \
                object.spec.replicas <= variables.limits.?most.orValue(1) || params.spec.off"}],
        }});
        let spec = &guessed_schema([&policy], "params")["properties"]["spec"]["properties"];
        assert_eq!(spec["labels"]["items"]["properties"], json!({"key": {}}));
        assert_eq!([&spec["most"]["type"], &spec["off"]["type"]], ["integer", "boolean"]);
    }
}
