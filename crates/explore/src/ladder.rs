//! Easier forms of a policy, which show that an object has come closer to passing it.

use fencecheck_case::cel::tokens;
use serde_json::Value;

use crate::words::conditions;

const MOST_RUNGS: usize = 48;

/// The expression with each chain of `&&` cut short at each link.
fn shortened(expression: &str) -> Vec<String> {
    let all = tokens(expression);
    let cut = |link: usize| {
        let mut depth = 0;
        let end = (link + 1..all.len()).find(|at| {
            depth += i32::from(matches!(all[*at].text, "(" | "[" | "{"))
                - i32::from(matches!(all[*at].text, ")" | "]" | "}"));
            let is_a_choice = all[*at].text == "?" && all[at - 1].ends_a_value();
            depth < 0 || depth == 0 && (is_a_choice || matches!(all[*at].text, "||" | "," | ":"))
        });
        format!("{}{}", &expression[..all[link].range.start], end.map_or("", |at| &expression[all[at].range.start..]))
    };
    (0..all.len()).filter(|at| all[*at].text == "&&").map(cut).collect()
}

/// Each keeps only the validation that it eases, or all of them when it eases a variable or a match condition.
pub(crate) fn rungs(policy: &Value) -> Vec<Value> {
    let mut rungs = Vec::new();
    for count in 1..policy["spec"]["matchConditions"].as_array().map_or(0, Vec::len) {
        let mut rung = policy.clone();
        rung["spec"]["matchConditions"].as_array_mut().into_iter().for_each(|all| all.truncate(count));
        rung["spec"]["validations"] = Value::Null;
        rungs.push(rung);
    }
    for (pointer, expression) in conditions(policy) {
        for easier in shortened(expression) {
            let mut rung = policy.clone();
            if pointer.starts_with("/spec/validations/") {
                rung["spec"]["validations"] = serde_json::json!([{"expression": easier}]);
            } else {
                rung.pointer_mut(&pointer).into_iter().for_each(|it| *it = easier.as_str().into());
            }
            rungs.push(rung);
        }
    }
    rungs.truncate(MOST_RUNGS);
    rungs
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_chain_is_cut_at_each_link_and_nothing_else_goes() {
        assert_eq!(
            super::shortened("a || x.all(c, b && c.?d && f(e, g)) ? 1 : 2"),
            ["a || x.all(c, b ) ? 1 : 2", "a || x.all(c, b && c.?d ) ? 1 : 2"]
        );
    }
}
