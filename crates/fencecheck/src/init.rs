//! `fencecheck init`: a first scenario for a policy, with cases that a real server has judged.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use fencecheck_api::Object;
use fencecheck_case::{Gap, Rego};
use fencecheck_cluster::{BadSetting, Tools};
use fencecheck_engines::Options;
use fencecheck_explore::{Findings, Found, Needs, Written, steps_for};
use fencecheck_manifest::{Node, Problem, to_yaml};
use fencecheck_output::{declare_public, hide_secrets, write_whole};
use fencecheck_runner::{PolicySet, Pool, objects_at, require_unique_names};
use fencecheck_scenario::Folder;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::arguments::Initializing;
use crate::output::{complain, say};
use crate::suite::Interrupts;
use crate::{cases, scaffold};

const CAUTION: &str = "# `fencecheck init` found these cases. They record what the policy does, which may not be what you meant, so read each one.\n";

/// Returns the exit code.
pub async fn write(how: &Initializing, tools: &Tools) -> Result<u8> {
    let ((policy, options), output, here) = (how.reading.of(&how.policy), &how.output, Folder::default());
    let set = PolicySet::read(&here, policy, options, tools).await?;
    let objects = set.manifests.iter().map(Node::json).collect_vec();
    let only_audits =
        objects.iter().any(|it| Gap::of(it).is_none() && it["spec"]["validationActions"] == json!(["Audit"]));
    let advice = only_audits
        .then(|| "a policy only audits; --enforce gives cases that its control and its mutants can use".into());
    let notes: String = set.notes().iter().chain(&advice).map(|note| format!("Note: {note}.\n")).collect();
    if !objects.iter().any(cases::is_searched) {
        let cause = format!("{} holds no admission policy that can be judged here\n{notes}", policy.display());
        ensure!(set.engines.gaps().is_empty(), "{}", cause.trim_end());
        bail!(Problem::new(cause.trim_end()));
    }
    require_unique_names(&set.manifests)?;
    let mut seeds = Vec::new();
    for path in &how.objects {
        seeds.extend(objects_at(&here, &path.to_string_lossy(), tools).await?.iter().map(Node::json));
    }
    let cannot = |error: std::io::Error| {
        Problem::new(format!("cannot write {}: {error}; --output chooses another file", output.display()))
    };
    let (is_printed, folder) =
        (output == Path::new("-"), output.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref()));
    ensure!(is_printed || !output.exists(), cannot(std::io::Error::other("it exists already")));
    fs::create_dir_all(folder).map_err(cannot)?;
    let apply = apply(&set, policy, options, folder)?;
    declare_public(&format!("{apply} {}", output.display()));

    let needs = Needs::of(&objects);
    let found = match Interrupts::listen()?.guard(search(how, tools, &set, &needs, seeds)).await {
        Ok(found) => found,
        Err(code) => return Ok(code),
    };
    let (text, summary) = match found {
        Ok(findings) => (written(&objects, &needs, &apply, &findings), summary(output, &needs, &findings)),
        Err(why) if why.is::<Problem>() || why.is::<BadSetting>() && how.venue.kubernetes.is_some() => return Err(why),
        Err(why) if !set.engines.manifests().is_empty() => {
            return Err(why.context("no cases were found, so nothing was written"));
        }
        Err(why) => {
            let advice =
                format!("Wrote {0}. Run it with `fencecheck run {0}`, then fill in each TODO.", output.display());
            (
                scaffold::scenario(&objects, apply.text("/apply")),
                format!("No cases were found, so this is only a scaffold: {why:#}\n{advice}"),
            )
        }
    };
    let (text, summary) = (notes.lines().map(|line| as_comment(line.into())).join("") + &text, notes + &summary);
    if is_printed {
        say(text.trim_end());
        complain(summary.lines().filter(|line| !line.starts_with("Wrote ")).join("\n"));
    } else {
        ensure!(!output.exists(), cannot(std::io::Error::other("it exists already")));
        write_whole(output, hide_secrets(&text)).map_err(cannot)?;
        say(summary);
    }
    Ok(0)
}

/// The action that installs the policies, for a scenario in `folder`.
fn apply(set: &PolicySet, policy: &Path, options: Options, folder: &Path) -> Result<Value> {
    let relative = |path: &Path| {
        let path = pathdiff::diff_paths(path.canonicalize()?, folder.canonicalize()?).filter(|it| it != Path::new(""));
        anyhow::Ok(Value::from(path.unwrap_or(".".into()).display().to_string()))
    };
    let paths = if set.samples.is_empty() {
        relative(policy)
    } else {
        set.samples.iter().map(|file| relative(file.as_ref())).collect()
    };
    let flags =
        [("enforce", options.enforces), ("rego", options.prefers_rego)].into_iter().filter(|(_, is_set)| *is_set);
    Ok([("apply", paths?)].into_iter().chain(flags.map(|(key, is_set)| (key, is_set.into()))).collect())
}

/// What was made up comes around the policies' own file. Their params and the rest of `given` go past them.
fn scenario(objects: &[Value], needs: &Needs, apply: &Value, cases: &[Found]) -> Value {
    let written = Written::new(cases, &needs.params);
    let action = |verb: &str, made: &[Value]| (!made.is_empty()).then(|| json!({verb: made}));
    let (params, own) = (action("given", &[&needs.with_status[..], &needs.params].concat()), Some(apply.clone()));
    let setup = [
        action("apply", &needs.before),
        own,
        action("apply", &needs.bindings),
        params,
        action("given", &written.needs),
    ];
    let mut scenario =
        json!({"version": 1, "name": objects.iter().find(|it| cases::is_searched(it)).map(Object::name)});
    if !written.principals().is_empty() {
        scenario["principals"] = written.principals().into();
    }
    (scenario["setup"], scenario["steps"]) = (setup.into_iter().flatten().collect(), written.steps.into());
    scenario
}

async fn search(
    how: &Initializing,
    tools: &Tools,
    set: &PolicySet,
    needs: &Needs,
    mut seeds: Vec<Value>,
) -> Result<Findings> {
    let mut pool = Pool::new(how.venue.environment(tools, None).await?, 1, set.in_cel()?.is_some());
    let in_rego = set.manifests.iter().filter(|node| Rego::of(&node.json()).is_some());
    seeds.extend(in_rego.flat_map(|constraint| set.tested_beside(constraint)));
    seeds.extend(cases::from_the_other_forms(&mut pool, set).await?.into_iter().flat_map(|(_, objects)| objects));
    let mut findings = cases::of(&mut pool, &set.manifests, needs, &seeds).await?;
    for name in set.engines.in_rego() {
        let is_violated =
            |case: &Found| ["refused", "warned", "audited"].iter().any(|claim| case.expect[claim]["webhook"] == *name);
        let why = "the search has no conditions to aim at in Rego, and tries only --objects, the tests beside a constraint and its template's CEL";
        let wanted = if findings.cases.iter().any(is_violated) {
            "a case for each further way to violate"
        } else {
            "a case that violates"
        };
        findings.unreached.push(format!("{wanted} {name}, as {why}"));
    }
    // With its value hidden, a case would no longer be the one that the server judged.
    let holds_a_secret = |case: &mut Found| {
        let text = Value::from(steps_for([&*case])).to_string();
        hide_secrets(&text) != text
    };
    if findings.cases.extract_if(.., holds_a_secret).count() > 0 {
        findings.unreached.push("a case that needs a Secret's real value".into());
    }
    ensure!(!findings.cases.is_empty(), "the search could not reach {}", findings.unreached.join(", "));
    Ok(findings)
}

fn made_up(needs: &Needs, findings: &Findings) -> impl Iterator<Item = String> {
    needs.guesses.iter().map(ToString::to_string).chain(findings.made_up.iter().cloned())
}

/// A policy's own text can have line breaks.
fn as_comment(remark: String) -> String {
    format!(
        "# {}\n",
        remark.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).join(" ")
    )
}

fn written(objects: &[Value], needs: &Needs, apply: &Value, findings: &Findings) -> String {
    let guesses = made_up(needs, findings).map(|what| format!("Made up, to be replaced with your own: {what}."));
    let faults = findings.faults.iter().map(|fault| format!("Likely fault, for which no case is written: {fault}."));
    let unreached = findings.unreached.iter().map(|what| format!("TODO: add {what}."));
    let remarks: String = guesses.chain(faults).chain(unreached).map(as_comment).collect();
    format!("{CAUTION}{remarks}{}", to_yaml(&scenario(objects, needs, apply, &findings.cases)))
}

fn summary(output: &Path, needs: &Needs, findings: &Findings) -> String {
    let guesses = made_up(needs, findings).map(|what| format!("Made up: {what}."));
    let faults = findings.faults.iter().map(|fault| format!("Likely fault: {fault}."));
    let unreached = findings.unreached.iter().map(|what| format!("Not reached: {what}."));
    let wrote = format!(
        "Wrote {0}, with {1} cases. Read them, and run them with `fencecheck run {0}`.",
        output.display(),
        findings.cases.len()
    );
    guesses.chain(faults).chain(unreached).chain([wrote]).join("\n")
}
