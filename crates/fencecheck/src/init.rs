//! `fencecheck init`: a first scenario for a policy, with cases that a real server has judged.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use fencecheck_api::{Object, Resource};
use fencecheck_cluster::{BadSetting, RunFolder, Tools};
use fencecheck_events::{Event, Fault};
use fencecheck_explore::{Findings, Needs, Quest, explore, steps};
use fencecheck_manifest::{Node, Problem, to_yaml};
use fencecheck_runner::{Pool, objects_at, set_up};
use fencecheck_scenario::{Folder, load};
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
    if !objects.iter().any(scaffold::is_policy) {
        bail!(Problem::new(format!(
            "{} holds no ValidatingAdmissionPolicy or MutatingAdmissionPolicy",
            policy.display()
        )));
    }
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
    if is_printed {
        say(text.trim_end());
        complain(summary.lines().filter(|line| !line.starts_with("Wrote ")).join("\n"));
    } else {
        File::create_new(output).and_then(|mut file| file.write_all(text.as_bytes())).map_err(cannot)?;
        say(summary);
    }
    Ok(0)
}

/// A scenario without its steps.
fn head(objects: &[Value], needs: &Needs, path: &str) -> Value {
    let apply = |made: &Vec<Value>| (!made.is_empty()).then(|| json!({"apply": made}));
    let setup =
        [apply(&needs.before), Some(json!({"apply": path})), apply(&needs.after)].into_iter().flatten().collect_vec();
    let mut scenario =
        json!({"version": 1, "name": objects.iter().find(|it| scaffold::is_policy(it)).map(Object::name)});
    if !needs.principals.is_empty() {
        scenario["principals"] = needs.principals.clone().into();
    }
    scenario["setup"] = setup.into();
    scenario
}

async fn search(
    how: &Initializing,
    tools: &Tools,
    nodes: &[Node],
    needs: &Needs,
    seeds: Vec<Value>,
) -> Result<Findings> {
    let objects = nodes.iter().map(Node::json).collect_vec();
    let policies =
        objects.iter().filter(|it| Resource::policies().is_kind_of(it)).map(|it| it.name().to_owned()).collect_vec();
    ensure!(!policies.is_empty(), "the search is for validating policies");
    let environment = how.venue.environment(tools, None).await?;
    let (folder, mut scenario) =
        (RunFolder::new()?, head(&objects, needs, &how.policy.canonicalize()?.to_string_lossy()));
    scenario["steps"] = json!([{"name": "unused", "do": [{"get": "namespace/default"}]}]);
    let file = folder.path().join("scenario.yaml");
    fs::write(&file, to_yaml(&scenario))?;
    let scenario = load(&file, "(the new scenario)".as_ref())?;
    let mut pool = Pool::new(environment, 1, false);
    let progress = |event: Event| {
        if let Event::Progress(what) = event {
            complain(what);
        }
    };
    let mut results = pool
        .run(vec![(&scenario, ())], async |worker, scenario, ()| -> Result<Findings, Fault> {
            let mut session = worker.session(scenario, &progress).await?;
            let found = async {
                set_up(&mut session, &mut ()).await?;
                session.settle().await?;
                complain("searching for cases");
                let variants = fencecheck_mutate::variants(session.installed(), nodes);
                explore(
                    &mut session,
                    &Quest {
                        policies: policies.clone(),
                        variants,
                        seeds: seeds.clone(),
                        is_for_a_new_test: true,
                        keeps_tries: false,
                    },
                )
                .await
            };
            found.await.map_err(|error| session.fault(error))
        })
        .await;
    let findings = results.remove(0).map_err(|fault| anyhow::Error::msg(fault.message))?;
    ensure!(!findings.cases.is_empty(), "the search could not reach {}", findings.unreached.join(", "));
    Ok(findings)
}

fn written(objects: &[Value], needs: &Needs, path: &str, findings: &Findings) -> String {
    let mut scenario = head(objects, needs, path);
    scenario["steps"] = steps(&findings.cases).into();
    let guesses = needs.guesses.iter().unique().map(|it| format!("# Made up, to be replaced with your own: {it}.\n"));
    let unreached = findings.unreached.iter().map(|it| format!("# TODO: add {it}. The search found none.\n"));
    let remarks: String = guesses.chain(unreached).collect();
    format!("{CAUTION}{remarks}{}", to_yaml(&scenario))
}

fn summary(output: &Path, needs: &Needs, findings: &Findings) -> String {
    let guesses = needs.guesses.iter().unique().map(|it| format!("Made up: {it}."));
    let unreached = findings.unreached.iter().map(|it| format!("Not reached: {it}."));
    let wrote = format!(
        "Wrote {0}, with {1} cases. Read them, and run them with `fencecheck run {0}`.",
        output.display(),
        findings.cases.len()
    );
    guesses.chain(unreached).chain([wrote]).join("\n")
}
