//! `review`, `impact`, `explain`, `diff`, `matrix`, `convert` and `import`: from the command line to a report.

use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_api::Connection;
use fencecheck_cluster::{Provider, Tools, VERSIONS, Want};
use fencecheck_events::{Event, Exit, Fault, Remarks, Sink, Survey};
use fencecheck_identity::User;
use fencecheck_manifest::Problem;
use fencecheck_runner::{Environment, PolicySet, Pool, faults_in};
use fencecheck_scenario::{Folder, Scenario};
use fencecheck_survey::{Comparison, Grid, Level, Live, PodSecuritySide, Policies, Subjects};

use crate::arguments::{ClusterChoice, Diffing, Explaining, Impacting, Question, Reading, Reports, Reviewing, Venue};
use crate::base::Base;
use crate::output::Output;
use crate::selection::Selection;
use crate::suite::Interrupts;

impl Venue {
    /// A throwaway cluster. `like` is the version of a cluster that it should resemble.
    pub async fn environment(&self, tools: &Tools, like: Option<&str>) -> Result<Environment> {
        let want = match self.cluster {
            ClusterChoice::Auto => Want::Auto,
            ClusterChoice::Local => Want::Local,
            ClusterChoice::Kind => Want::Kind,
            ClusterChoice::Existing => {
                bail!(Problem::new("this command runs only on a throwaway cluster, never an existing one"))
            }
        };
        let image = self.kind_image.as_deref().filter(|it| !it.is_empty());
        let like = like.filter(|_| image.is_none() && !tools.has_own_server());
        let pinned = VERSIONS
            .iter()
            .map(|it| it.minor)
            .find(|minor| like.is_some_and(|it| it.starts_with(&format!("{minor}."))));
        let provider = Provider::choose(&want, self.kubernetes.as_deref().or(pinned), image, tools)?;
        Ok(Environment { provider, tools: tools.clone(), real_tokens: false })
    }

    /// `size` control planes at once where they are cheap.
    async fn pool(&self, tools: &Tools, size: usize) -> Result<Pool> {
        let environment = self.environment(tools, None).await?;
        let at_once = if matches!(environment.provider, Provider::Local(_)) { size } else { 1 };
        Ok(Pool::new(environment, at_once, size > 1))
    }
}

impl Question {
    fn reports(&self) -> &Reports {
        match self {
            Self::Impact(Impacting { reports, .. }) | Self::Diff(Diffing { reports, .. }) => reports,
            Self::Review(how) => &how.reports,
            Self::Explain(how) => &how.impacting.reports,
            Self::Matrix { reports, .. } | Self::Import { reports, .. } | Self::Convert { reports, .. } => reports,
        }
    }

    /// A review's report lists what was not judged, which can be much.
    fn faults_for_the_unjudged(&self, survey: &mut Survey) -> Vec<String> {
        let Remarks { unjudged, notes, .. } = &mut survey.remarks;
        match (self, unjudged.first()) {
            (Self::Review(_), Some(first)) if !self.allows_untested() && survey.found.exit() == Exit::Held => {
                let advice = "--objects gives the search more to start from, and --allow-untested accepts that";
                vec![format!("{} thing(s) were not judged, such as: {first}\n{advice}", unjudged.len())]
            }
            (Self::Review(_), _) => Vec::new(),
            _ if self.allows_untested() => {
                notes.extend(unjudged.iter().map(|what| format!("let by --allow-untested: {what}")));
                Vec::new()
            }
            _ => unjudged.clone(),
        }
    }

    fn allows_untested(&self) -> bool {
        match self {
            Self::Impact(Impacting { leniency, .. }) | Self::Diff(Diffing { leniency, .. }) => leniency.allow_untested,
            Self::Explain(how) => how.impacting.leniency.allow_untested,
            Self::Review(Reviewing { leniency, .. }) | Self::Matrix { leniency, .. } => leniency.allow_untested,
            Self::Import { .. } | Self::Convert { .. } => false,
        }
    }
}

/// Returns the exit code.
pub async fn answer(question: &Question, tools: Result<Tools>) -> Result<u8> {
    let mut output = Output::new(question.reports());
    if let Question::Review(how) = question {
        output.sarif = how.sarif.as_deref();
    }
    let ended = match tools {
        Ok(tools) => Interrupts::listen()?.guard(report(question, &tools, &mut None, &output)).await,
        Err(error) => {
            output.fail(&error);
            Ok(())
        }
    };
    if ended.is_err() {
        output.send(Event::Fault(Fault::new(Exit::CouldNotTest, "interrupted")));
    }
    let code = output.finish();
    Ok(ended.err().unwrap_or(code))
}

/// `impact` and `explain` take their control plane from `kept`, or leave a new one there.
pub async fn report(question: &Question, tools: &Tools, kept: &mut Option<Pool>, output: &Output<'_>) {
    let sink = |event: Event| output.send(event);
    match survey(question, tools, kept, &sink).await {
        Ok(mut survey) => {
            let unjudged = question.faults_for_the_unjudged(&mut survey);
            sink(Event::Surveyed(survey.into()));
            unjudged.into_iter().for_each(|what| sink(Event::Fault(Fault::new(Exit::CouldNotTest, what))));
        }
        Err(error) => output.fail(&error),
    }
}

fn scenarios(wanted: &[String]) -> Result<(Selection, Vec<Scenario>)> {
    let selection = Selection::find(wanted)?;
    let scenarios = selection.load(Scenario::uninstalled_policies)?;
    Ok((selection, scenarios))
}

async fn survey(question: &Question, tools: &Tools, kept: &mut Option<Pool>, sink: Sink<'_>) -> Result<Survey> {
    match question {
        Question::Review(how) => crate::review::review(how, tools, sink).await,
        Question::Impact(how) => impact(how, Subjects::default(), tools, kept, sink).await,
        Question::Explain(Explaining { impacting, old }) => {
            impact(impacting, Subjects { old: old.clone(), explains: true, ..Subjects::default() }, tools, kept, sink)
                .await
        }
        Question::Diff(how) => diff(how, tools, sink).await,
        Question::Matrix { scenario, after, actors, kinds, write, check, venue, .. } => {
            let (_files, scenarios) = scenarios(scenario.as_slice())?;
            let [scenario] = &scenarios[..] else {
                bail!(Problem::new(format!("matrix takes one scenario, and that names {}", scenarios.len())))
            };
            let grid = Grid {
                after: after.clone(),
                actors: actors.clone(),
                kinds: kinds.clone(),
                check: check.clone(),
                write: write.clone(),
            };
            fencecheck_survey::matrix(&mut venue.pool(tools, 1).await?, scenario, &grid, sink).await
        }
        Question::Convert { policy, output, reading, .. } => {
            let (here, (path, options)) = (Folder::default(), reading.of(policy));
            let set = PolicySet::read(&here, path, options, tools).await?;
            Ok(fencecheck_import::convert(&here.name_of(path), &set, output)?)
        }
        Question::Import { path, output, venue, .. } => {
            let (suites, broken) = fencecheck_import::read(path)?;
            if let Err(broken) = broken.or(Some(())) {
                faults_in(&broken.into()).into_iter().for_each(|fault| sink(Event::Fault(fault)));
            }
            fencecheck_import::import(&mut venue.pool(tools, 2).await?, suites, output, sink).await
        }
    }
}

async fn policies_at(argument: &Path, reading: &Reading, tools: &Tools) -> Result<Policies> {
    let (path, options) = reading.of(argument);
    Policies::read(&Folder::default(), path, options, tools).await
}

/// `more` is what `explain` adds.
async fn impact(
    how: &Impacting,
    more: Subjects,
    tools: &Tools,
    kept: &mut Option<Pool>,
    sink: Sink<'_>,
) -> Result<Survey> {
    let policies = policies_at(&how.policy, &how.reading, tools).await?;
    if how.namespace.len() > 1 && !how.objects.is_empty() {
        bail!(Problem::new("with --objects, --namespace is the one namespace of the objects that name none"));
    }
    let mut live = None;
    if let Some(context) = &how.from_context {
        let connection = Connection { kubeconfig: how.kubeconfig.clone(), context: Some(context.clone()) };
        let only = if how.objects.is_empty() { &how.namespace[..] } else { &[] };
        live = Some(Live::connect(&connection, only).await?);
    }
    let user = how.actor.as_ref().map(|name| {
        let mut user = User::named(name);
        user.groups.extend(how.as_group.iter().cloned());
        user
    });
    let pool = match kept {
        Some(pool) => pool,
        None => {
            let environment = how.venue.environment(tools, live.as_ref().map(|it| it.version.as_str())).await?;
            kept.insert(Pool::new(environment, 1, how.repeating.is_asked_for()))
        }
    };
    let (objects, namespace, audit_log) = (how.objects.clone(), how.namespace.first().cloned(), how.audit_log.clone());
    fencecheck_survey::impact(
        pool,
        &policies,
        &Subjects { objects, namespace, audit_log, live, user, ..more },
        tools,
        sink,
    )
    .await
}

async fn diff_pod_security(how: &Diffing, [old, new]: [&Path; 2], tools: &Tools, sink: Sink<'_>) -> Result<Survey> {
    if how.base.is_some() || !how.objects.is_empty() || !how.scenarios.is_empty() {
        bail!(Problem::new(
            "a diff against Pod Security brings its own Pods, and takes no --base, --objects or --scenarios"
        ));
    }
    let side = async |argument: &Path| match Level::named_by(argument)? {
        Some(level) => anyhow::Ok(PodSecuritySide::at(level)),
        None => Ok(PodSecuritySide::of(policies_at(argument, &how.reading, tools).await?)?),
    };
    let sides = [side(old).await?, side(new).await?];
    fencecheck_survey::diff_pod_security(&mut how.venue.pool(tools, 1).await?, &sides, sink).await
}

async fn diff(how: &Diffing, tools: &Tools, sink: Sink<'_>) -> Result<Survey> {
    let (new, (path, options)) = (how.new.as_ref().unwrap_or(&how.old), how.reading.of(&how.old));
    if Level::named_by(&how.old)?.or(Level::named_by(new)?).is_some() {
        return diff_pod_security(how, [&how.old, new], tools, sink).await;
    }
    let base = how.base.as_deref().map(|reference| Base::check_out(reference, path)).transpose()?;
    let old = match &base {
        // A policy that the commit does not have yet is new.
        Some(base) if !base.has_it() => Policies::default(),
        Some(base) => Policies::read(&base.folder, &base.path, options, tools).await?,
        None => policies_at(&how.old, &how.reading, tools).await?,
    };
    let is_deleted = base.as_ref().is_some_and(Base::has_it) && how.new.is_none() && !path.exists();
    let new = if is_deleted { Policies::default() } else { policies_at(new, &how.reading, tools).await? };
    let (_files, scenarios) = if how.scenarios.is_empty() { Default::default() } else { scenarios(&how.scenarios)? };
    let mut sides = [old, new];
    Policies::forget_shared_gaps(&mut sides);
    let comparison = Comparison { sides, objects: how.objects.clone(), scenarios, searches: !how.no_search };
    fencecheck_survey::diff(&mut how.venue.pool(tools, 2).await?, &comparison, tools, sink).await
}
