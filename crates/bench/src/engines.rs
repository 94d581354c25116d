//! The translation of Kyverno's and Gatekeeper's policies, judged by their libraries' own tests.

use anyhow::{Result, ensure};
use fencecheck_api::Object;
use itertools::Itertools;
use serde_json::Value;

use crate::measure::{Bench, Target};

/// Some of a library's cases, and the share of them that must be carried and agreed.
struct Group {
    name: &'static str,
    has: fn(&Value) -> bool,
    percent: f64,
}

const OF_GATEKEEPER: [Group; 1] = [Group { name: "gator's cases", has: |_| true, percent: 85.0 }];
const OF_KYVERNO: [Group; 3] = [
    Group {
        name: "cases in Kubernetes' own CEL",
        has: |case| case["language"] == "cel" && case["cause"] != "own-cel",
        percent: 90.0,
    },
    Group {
        name: "cases of patterns with no variables",
        has: |case| case["language"] == "pattern" && case["cause"] != "variables",
        percent: 80.0,
    },
    Group { name: "cases of MutatingPolicies", has: |case| case["language"] == "mutation", percent: 80.0 },
];

fn import(bench: &Bench, folder: &str, output: &str) -> Result<Vec<Value>> {
    let arguments = ["import", folder, "-o", output, "--cluster", "local", "--format", "json"];
    let report: Value =
        serde_json::from_str(&bench.program("fencecheck", &arguments).stderr_null().unchecked().read()?)?;
    ensure!(!report.list("/imported").is_empty(), "nothing was imported from {folder}: {}", report["errors"]);
    Ok(report.list("/imported").to_vec())
}

/// Each folder is a checkout of gatekeeper-library or of kyverno/policies.
pub fn run(bench: &mut Bench, folders: &[String]) -> Result<()> {
    for (at, folder) in folders.iter().enumerate() {
        let cases = import(bench, folder, &bench.path(&format!("engines/{at}")))?;
        let is_gatekeepers = cases.iter().any(|case| case["language"] == "rego");
        for Group { name, has, percent } in if is_gatekeepers { &OF_GATEKEEPER[..] } else { &OF_KYVERNO } {
            let own = cases.iter().filter(|case| has(case)).collect_vec();
            let carried = own.iter().filter(|case| case["verdict"] == "carried").count();
            bench.report(name, own.len() as f64, "", Target::None);
            bench.report(
                "  carried and agreed",
                100.0 * carried as f64 / own.len() as f64,
                "%",
                Target::AtLeast(*percent),
            );
        }
        let (explained, others): (Vec<&Value>, Vec<&Value>) =
            cases.iter().filter(|case| case["verdict"] == "disagrees").partition(|case| case["cause"].is_string());
        bench.report("disagreements that name what the server did", explained.len() as f64, "", Target::None);
        bench.report("other disagreements", others.len() as f64, "", Target::AtMost(0.0));
        others.iter().for_each(|case| println!("  {}:{} {}", case.text("/file"), case["line"], case.text("/case")));
    }
    Ok(())
}
