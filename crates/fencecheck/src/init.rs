//! `fencecheck init`: a first scenario for a policy, with cases that a real server has judged.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use fencecheck_api::Object;
use fencecheck_cluster::{BadSetting, Tools};
use fencecheck_events::{Event, Fault};
use fencecheck_explore::{Aim, Findings, Found, Needs, Search, Written, explore, steps_for};
use fencecheck_manifest::{Node, Problem, to_yaml};
use fencecheck_output::{declare_public, hide_secrets, write_whole};
use fencecheck_runner::{Pool, Session, Surveyor, objects_at, require_unique_names};
use fencecheck_scenario::Folder;
use fencecheck_survey::other_engines_policy;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::arguments::Initializing;
use crate::output::{complain, say};
use crate::scaffold;
use crate::suite::Interrupts;

const CAUTION: &str = "# `fencecheck init` found these cases. They record what the policy does, which may not be what you meant, so read each one.\n";

/// Returns the exit code.
pub async fn write(how: &Initializing, tools: &Tools) -> Result<u8> {
    let (policy, output, here) = (&how.policy, &how.output, Folder::default());
    let nodes = objects_at(&here, &policy.to_string_lossy(), tools).await?;
    let objects = nodes.iter().map(Node::json).collect_vec();
    let others = objects.iter().filter_map(other_engines_policy);
    let not_run: String = others.map(|policy| format!("Not tested: {policy}, as its engine is not run.\n")).collect();
    if !objects.iter().any(scaffold::is_policy) {
        let cause =
            format!("{} holds no ValidatingAdmissionPolicy or MutatingAdmissionPolicy\n{not_run}", policy.display());
        bail!(Problem::new(cause.trim_end()));
    }
    require_unique_names(&nodes)?;
    let mut seeds = Vec::new();
    for path in &how.objects {
        seeds.extend(objects_at(&here, &path.to_string_lossy(), tools).await?.iter().map(Node::json));
    }
    let cannot = |error: std::io::Error| {
        Problem::new(format!("cannot write {}: {error}; --output chooses another file", output.display()))
    };
    let (is_printed, folder) =
        (output == Path::new("-"), output.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref()));
    ensure!(is_printed || !output.exists(), cannot(std::io::ErrorKind::AlreadyExists.into()));
    fs::create_dir_all(folder).map_err(cannot)?;
    let path = pathdiff::diff_paths(policy.canonicalize()?, folder.canonicalize()?).filter(|it| it != Path::new(""));
    let path = path.unwrap_or(".".into()).display().to_string();
    declare_public(&format!("{path} {}", output.display()));

    let needs = Needs::of(&objects);
    let found = match Interrupts::listen()?.guard(search(how, tools, &nodes, &needs, seeds)).await {
        Ok(found) => found,
        Err(code) => return Ok(code),
    };
    let (text, summary) = match found {
        Ok(findings) => (written(&objects, &needs, &path, &findings), summary(output, &needs, &findings)),
        Err(why) if why.is::<Problem>() || why.is::<BadSetting>() && how.venue.kubernetes.is_some() => return Err(why),
        Err(why) => {
            let advice =
                format!("Wrote {0}. Run it with `fencecheck run {0}`, then fill in each TODO.", output.display());
            (
                scaffold::scenario(&objects, &path),
                format!("No cases were found, so this is only a scaffold: {why:#}\n{advice}"),
            )
        }
    };
    let (text, summary) = (not_run.lines().map(|line| format!("# {line}\n")).join("") + &text, not_run + &summary);
    if is_printed {
        say(text.trim_end());
        complain(summary.lines().filter(|line| !line.starts_with("Wrote ")).join("\n"));
    } else {
        ensure!(!output.exists(), cannot(std::io::ErrorKind::AlreadyExists.into()));
        write_whole(output, hide_secrets(&text)).map_err(cannot)?;
        say(summary);
    }
    Ok(0)
}

/// What was made up comes around the policies' own file. Their params and the rest of `given` go past them.
fn scenario(objects: &[Value], needs: &Needs, path: &str, cases: &[Found]) -> Value {
    let written = Written::new(cases, &needs.params);
    let action = |verb: &str, made: &[Value]| (!made.is_empty()).then(|| json!({verb: made}));
    let (params, own) =
        (action("given", &[&needs.with_status[..], &needs.params].concat()), Some(json!({"apply": path})));
    let setup = [
        action("apply", &needs.before),
        own,
        action("apply", &needs.bindings),
        params,
        action("given", &written.needs),
    ];
    let mut scenario =
        json!({"version": 1, "name": objects.iter().find(|it| scaffold::is_policy(it)).map(Object::name)});
    if !written.principals().is_empty() {
        scenario["principals"] = written.principals().into();
    }
    (scenario["setup"], scenario["steps"]) = (setup.into_iter().flatten().collect(), written.steps.into());
    scenario
}

async fn search(
    how: &Initializing,
    tools: &Tools,
    nodes: &[Node],
    needs: &Needs,
    seeds: Vec<Value>,
) -> Result<Findings> {
    let scenario = needs.scenario("(the new scenario)", nodes)?;
    let mut pool = Pool::new(how.venue.environment(tools, None).await?, 1, false);
    let progress = |event: Event| {
        if let Event::Progress(what) = event {
            complain(what);
        }
    };
    let work = async |worker: &mut fencecheck_runner::Worker, scenario: &_, ()| -> Result<_, Fault> {
        let mut session = worker.session(scenario, &progress).await?;
        set_up_and_search(&mut session, nodes, needs, &seeds).await.map_err(|error| session.fault(error))
    };
    let searched = pool.run(vec![(&scenario, ())], work).await.remove(0);
    let mut findings = searched.map_err(|fault| anyhow::Error::msg(fault.message))??;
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

/// The inner error is a manifest of the user's that the server rejects.
async fn set_up_and_search(
    session: &mut Session<'_>,
    nodes: &[Node],
    needs: &Needs,
    seeds: &[Value],
) -> Result<Result<Findings, Problem>> {
    let mut surveyor = Surveyor::new(session);
    if let Err(problem) = needs.set_up(&mut surveyor, nodes).await? {
        return Ok(Err(problem));
    }
    let policies = nodes
        .iter()
        .map(Node::json)
        .filter(scaffold::is_policy)
        .map(|policy| policy.name().to_owned())
        .unique()
        .collect();
    complain("searching for cases");
    let variants = fencecheck_mutate::variants(surveyor.session.installed(), nodes);
    let search = Search {
        aim: Aim::NewTest,
        policies,
        variants,
        seeds: seeds.to_vec(),
        made_up: needs.params.clone(),
        ..Search::default()
    };
    explore(&mut surveyor, &search).await.map(Ok)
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

fn written(objects: &[Value], needs: &Needs, path: &str, findings: &Findings) -> String {
    let guesses = made_up(needs, findings).map(|what| format!("Made up, to be replaced with your own: {what}."));
    let faults = findings.faults.iter().map(|fault| format!("Likely fault, for which no case is written: {fault}."));
    let unreached = findings.unreached.iter().map(|what| format!("TODO: add {what}."));
    let remarks: String = guesses.chain(faults).chain(unreached).map(as_comment).collect();
    format!("{CAUTION}{remarks}{}", to_yaml(&scenario(objects, needs, path, &findings.cases)))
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
