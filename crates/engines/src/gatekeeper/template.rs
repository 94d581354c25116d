//! A template's code: its CEL, or else its Rego.

use std::sync::LazyLock;

use fencecheck_api::Object;
use fencecheck_case::{Judge, Obstacle, Rego};
use fencecheck_manifest::{Node, Position, Problem, written_range};
use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::Value;

use super::parameters;
use crate::cel::literal;
use crate::document::{Document, Sort};
use crate::native::{INPUTS, Native, expression_of, named};
use crate::store::Store;
use crate::written::{Fields, Obstacled, Translated};

const SYNC_ANNOTATION: &str = "metadata.gatekeeper.sh/requires-sync-data";

/// OPA checks it again, and by more than the text.
static REACHES_OUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(external_data|http\.send|net\.lookup_ip_addr)\s*\(").expect("the pattern is fixed")
});
static DATA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^.\w])(data\.\w+(?:\.\w+)?)").expect("the pattern is fixed"));
static NO_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\#.*|"(?:[^"\\\n]|\\.)*"|`[^`]*`"#).expect("the pattern is fixed"));

/// What a pattern captures in a module, outside its comments and strings, each with its place.
fn in_the_code(pattern: &Regex, module: &Node) -> Vec<(String, Position)> {
    let code =
        NO_CODE.replace_all(module.text().unwrap_or_default(), |found: &Captures<'_>| " ".repeat(found[0].len()));
    let found = pattern.captures_iter(&code).filter_map(|found| found.get(1));
    found.map(|it| (it.as_str().into(), module.at.source.at(written_range(module, &it.range())))).collect()
}

/// Whatever else a module reads of `data` is undefined, so that its rule could never fire.
fn require_known_data(module: &Node, libs: &[&str]) -> Result<(), Problem> {
    for (path, at) in in_the_code(&DATA, module) {
        let is_its_package = |lib: &&str| {
            lib.split_whitespace()
                .tuple_windows()
                .any(|(word, name)| word == "package" && format!("data.{name}.").starts_with(&format!("{path}.")))
        };
        match path.split('.').nth(1) {
            Some("inventory") => {}
            Some("lib") if libs.iter().any(is_its_package) => {}
            Some("lib") => return Err(at.problem(format!("none of this template's `libs` is `{path}`"))),
            _ => return Err(at.problem("Gatekeeper lets a template read only `data.inventory` and `data.lib`")),
        }
    }
    Ok(())
}

pub(super) fn target(template: &Document) -> Result<&Node, Problem> {
    let spec = template.spec()?;
    spec.mappings("targets")?
        .iter()
        .exactly_one()
        .map_err(|_| spec.at_key("targets").problem("a template has exactly one target"))
}

fn source_for<'a>(target: &'a Node, engine: &str) -> Result<Option<&'a Node>, Problem> {
    let entry = target.mappings("code")?.iter().find(|entry| entry.word("engine") == Ok(engine));
    entry.map(|entry| entry.required("source")).transpose()
}

pub(super) fn add_code<'a>(
    native: Native<'a>,
    template: &Document,
    store: &Store,
    notes: &mut Vec<String>,
) -> Translated<Native<'a>> {
    let (target, parameters) = (target(template)?, parameters::of(native.source, template, notes)?);
    target.has_only("target rego libs code operations")?;
    let rego = if target.has("rego") { Some(target) } else { source_for(target, "Rego")? };
    match (source_for(target, "K8sNativeValidation")?, rego) {
        (Some(cel), _) if !store.prefers_rego || rego.is_none() => {
            notes.extend(rego.map(|_| {
                "a template that has both forms is judged by its CEL; `rego:` before the path chooses its Rego".into()
            }));
            add_cel(native, cel, &parameters, notes)
        }
        (_, Some(rego)) => {
            let rego = Rego { synced: synced(template, store), ..rego_of(rego, &native, parameters)? };
            Ok(Native { judge: Judge::Opa(rego), ..native })
        }
        _ => Err(target.at.problem("this target has neither Rego nor CEL").into()),
    }
}

fn add_cel<'a>(
    mut native: Native<'a>,
    source: &Node,
    parameters: &Value,
    notes: &mut Vec<String>,
) -> Translated<Native<'a>> {
    source.has_only("validations variables failurePolicy generateVAP matchCondition matchConditions")?;
    if source.has("matchConditions") {
        notes.push(format!(
            "{}: Gatekeeper reads only `matchCondition`, and ignores `matchConditions`",
            source.at_key("matchConditions")
        ));
    }
    if !source.has("validations") {
        return Err(source.at_key("validations").problem("this template's CEL has no `validations`").into());
    }
    let checked = |key: &str| -> Translated<Vec<Node>> {
        for item in source.mappings(key)? {
            expression_of(item, "expression", &INPUTS)?;
            item.has("messageExpression").then(|| expression_of(item, "messageExpression", &INPUTS)).transpose()?;
        }
        Ok(source.mappings(key)?.to_vec())
    };
    let constraint = native.source;
    let at = constraint.node.get("spec").map_or(constraint.at_its_name(), |spec| spec.at_key("parameters"));
    let given = [
        named("anyObject", "dyn(object)".into(), constraint.at_its_kind()),
        named("params", format!("dyn({})", literal(parameters)), at),
    ];
    let is_used = |variable: &Node| source.mentions(variable.word("name").unwrap_or_default());
    native.variables = given.into_iter().filter(is_used).chain(checked("variables")?).collect();
    native.conditions.extend(checked("matchCondition")?);
    native.validations = checked("validations")?;
    if source.one_of("failurePolicy", &["Fail", "Ignore"])? == "Ignore" {
        native.settings = source.get("failurePolicy").map(|it| ("failurePolicy", it.clone())).into_iter().collect();
    }
    Ok(native)
}

fn rego_of(source: &Node, native: &Native<'_>, parameters: Value) -> Translated<Rego> {
    for scalar in source.field("rego").into_iter().chain(source.sequence("libs")?) {
        require_known_data(scalar, &source.words("libs")?)?;
        if let Some((call, at)) = in_the_code(&REACHES_OUT, scalar).first() {
            return Err(Obstacle::Other.at(at, format!("its Rego calls `{call}`, which needs a network")));
        }
    }
    Ok(Rego {
        module: source.word("rego")?.into(),
        libs: source.words("libs")?.into_iter().map(String::from).collect(),
        place: source.at_key("rego").to_string(),
        is_v1: source.word("version")? == "v1",
        parameters: if parameters.is_null() { serde_json::json!({}) } else { parameters },
        actions: native.actions.json().texts("").into_iter().map(String::from).collect(),
        synced: None,
    })
}

/// What a Config or a SyncSet has Gatekeeper copy, or else what the template says that it needs.
fn synced(template: &Document, store: &Store) -> Option<Vec<(String, String)>> {
    let pair = |group: &str, kind: &str| (group.to_owned(), kind.to_owned());
    let settings = store.of_sort(Sort::GatekeeperSettings);
    let listed =
        settings.flat_map(|it| [it.object.list("/spec/sync/syncOnly"), it.object.list("/spec/gvks")]).flatten();
    let listed = listed.map(|entry| pair(entry.text("/group"), entry.kind())).collect_vec();
    if !listed.is_empty() {
        return Some(listed);
    }
    let annotation = template.object["metadata"]["annotations"][SYNC_ANNOTATION].text("").trim().trim_matches('"');
    let pairs = |entry: &Value| {
        entry
            .texts("/groups")
            .into_iter()
            .cartesian_product(entry.texts("/kinds"))
            .map(|(group, kind)| pair(group, kind))
            .collect_vec()
    };
    serde_json::from_str::<Vec<Vec<Value>>>(annotation).ok().map(|sets| sets.iter().flatten().flat_map(pairs).collect())
}
