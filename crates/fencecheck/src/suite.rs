//! `run`, `mutate` and `probe`: from the command line to an exit code, leaving nothing behind however it ends.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::AssertUnwindSafe;

use anyhow::{Result, bail};
use fencecheck_api::Connection;
use fencecheck_cluster::{Provider, Tools, Want};
use fencecheck_events::{Event, Exit, Fault, ScenarioReport, Sink, Verdict, coverage_in};
use fencecheck_manifest::Problem;
use fencecheck_mutate::{Campaign, Settings};
use fencecheck_runner::{Environment, Job, Mode, Pool, run_suite};
use fencecheck_scenario::Scenario;
use futures::FutureExt;
use itertools::Itertools;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::arguments::{ClusterChoice, CredentialChoice, Mutating, Running, Shard, Suite};
use crate::output::Output;
use crate::selection::Selection;

/// A control plane costs about as much to start as this many scenarios take to run on a warm one.
const SCENARIOS_PER_CLUSTER: usize = 4;
/// A scenario mostly waits for the server's once-a-second policy reload, so clusters outnumber cores.
const CLUSTERS_PER_CORE: usize = 2;
const MOST_CLUSTERS: usize = 8;

pub enum Task<'a> {
    Run(&'a Running),
    Mutate(&'a Mutating),
    Probe,
}

/// Ctrl-C, SIGTERM and a closed terminal.
pub struct Interrupts([Signal; 3]);

impl Interrupts {
    pub fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    /// Runs `work` until it ends, or returns the exit code of the signal or panic that ended it first.
    pub async fn guard<T>(&mut self, work: impl Future<Output = T>) -> Result<T, u8> {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            done = AssertUnwindSafe(work).catch_unwind() => done.map_err(|_| 101),
            _ = interrupt.recv() => Err(130),
            _ = terminate.recv() => Err(143),
            _ = hangup.recv() => Err(129),
        }
    }

    /// Undoes what was left half done on an existing cluster, unless a second signal comes, and removes our own.
    pub async fn close(&mut self, pool: Option<Pool>, sink: Sink<'_>) {
        if let Some(mut pool) = pool {
            let abandoned: Fault =
                Fault::new(Exit::CouldNotTest, "interrupted again, so objects may be left on the cluster");
            self.guard(pool.undo()).await.unwrap_or(Err(abandoned)).unwrap_or_else(|fault| sink(Event::Fault(fault)));
        }
    }
}

pub async fn run(suite: &Suite, task: &Task<'_>, tools: Result<Tools>) -> Result<u8> {
    let output: Output = Output::new(&suite.reports);
    let sink = |event: Event| output.send(event);
    let mut interrupts: Interrupts = Interrupts::listen()?;
    let mut pool: Option<Pool> = None;
    let ended: Result<Result<()>, u8> =
        interrupts.guard(async { on_each_version(suite, task, &tools?, &mut pool, &sink).await }).await;
    match &ended {
        Ok(Ok(())) => {}
        Ok(Err(error)) => output.fail(error),
        Err(_) => sink(Event::Fault(Fault::new(Exit::CouldNotTest, "interrupted"))),
    }
    interrupts.close(pool, &sink).await;
    let code: u8 = output.finish();
    Ok(ended.err().unwrap_or(code))
}

async fn on_each_version(
    suite: &Suite,
    task: &Task<'_>,
    tools: &Tools,
    pool: &mut Option<Pool>,
    sink: Sink<'_>,
) -> Result<()> {
    let want: Want = wanted_cluster(suite, task)?;
    let selection: Selection = Selection::find(&suite.scenarios)?;
    let scenarios: Vec<Scenario> = choose(&selection, suite, task, &want)?;
    if scenarios.is_empty() {
        sink(Event::Progress("this shard has no scenario".into()));
        return Ok(());
    }
    let mut campaign: Option<Campaign> = None;
    if let Task::Mutate(how) = task {
        let settings: Settings = Settings {
            policies: how.policy.clone(),
            accept: how.accept.clone(),
            plain: how.plain,
            searches: !how.no_search,
            writes_cases: how.write,
            min_score: how.min_score,
            baseline: how.baseline.clone(),
            new_baseline: how.write_baseline.clone(),
        };
        let campaign: &Campaign = campaign.insert(Campaign::plan(&scenarios, tools, &settings).await?);
        if how.list {
            campaign.list(sink);
        }
        if how.list || !campaign.has_mutants(sink) {
            return Ok(());
        }
    }
    for (round, environment) in environments(suite, &want, tools)?.into_iter().enumerate() {
        let first_job: usize = round * scenarios.len() * 2;
        let pool: &mut Pool = pool.insert(new_pool(environment, suite, task, &scenarios));
        match (task, &campaign) {
            (Task::Run(how), _) => run_all(pool, &scenarios, how, first_job, sink).await,
            (_, Some(campaign)) => {
                let unmutated: Vec<ScenarioReport> =
                    run_modes(pool, &scenarios, &[Mode::default()], first_job, sink).await;
                match unmutated.iter().all(|report| report.exit() == Exit::Held) {
                    true => campaign.run(pool, sink).await,
                    false => {
                        sink(Event::Progress("no mutant was tried, because the unmutated run must pass first".into()))
                    }
                }
            }
            _ => fencecheck_probe::probe(pool, &scenarios, first_job, sink).await,
        }
    }
    Ok(())
}

pub fn wanted_cluster(suite: &Suite, task: &Task<'_>) -> Result<Want> {
    let is_named: bool = suite.existing.context.is_some();
    let cause: &str = match (suite.cluster, task) {
        (ClusterChoice::Existing, Task::Mutate(_) | Task::Probe) => {
            "mutate and probe run only on a throwaway cluster, never an existing one"
        }
        (ClusterChoice::Existing, _) if !is_named && !Connection::from(suite.existing.clone()).is_in_cluster() => {
            "--cluster existing needs --context NAME; the current context is never assumed"
        }
        (ClusterChoice::Existing, Task::Run(how)) if how.keep => "--keep is for clusters that fencecheck creates",
        (ClusterChoice::Existing, Task::Run(how)) if how.min_coverage.is_some() => {
            "--min-coverage is for clusters that fencecheck creates, as coverage is read from their audit log"
        }
        (ClusterChoice::Existing, _) => return Ok(Want::Existing(suite.existing.clone().into())),
        _ if is_named || suite.existing.kubeconfig.is_some() => "--context and --kubeconfig go with --cluster existing",
        (ClusterChoice::Auto, _) => return Ok(Want::Auto),
        (ClusterChoice::Local, _) => return Ok(Want::Local),
        (ClusterChoice::Kind, _) => return Ok(Want::Kind),
    };
    bail!(Problem::new(cause))
}

pub fn environments(suite: &Suite, want: &Want, tools: &Tools) -> Result<Vec<Environment>> {
    let asked = suite.kubernetes.iter().map(|version| Some(version.trim())).unique();
    let versions: Vec<Option<&str>> = if suite.kubernetes.is_empty() { vec![None] } else { asked.collect() };
    let environment = |version: Option<&str>| {
        let provider: Provider =
            Provider::choose(want, version, suite.kind_image.as_deref().filter(|it| !it.is_empty()), tools)?;
        Ok(Environment { provider, tools: tools.clone(), real_tokens: suite.credential == CredentialChoice::Token })
    };
    versions.into_iter().map(environment).collect()
}

/// The scenarios to run, after the filter, the shard and the shuffle.
pub fn choose(selection: &Selection, suite: &Suite, task: &Task<'_>, want: &Want) -> Result<Vec<Scenario>> {
    let how: Option<&Running> = if let Task::Run(how) = task { Some(how) } else { None };
    let is_chosen = |it: &Scenario| suite.filter.is_empty() || suite.filter.iter().any(|text| it.name.contains(text));
    let mut scenarios: Vec<Scenario> = selection.load(|scenario| match want {
        _ if !is_chosen(scenario) => Default::default(),
        Want::Existing(_) => fencecheck_runner::unfit_for_existing(scenario, how.is_some_and(|how| how.allow_run)),
        _ => scenario.uninstalled_policies(),
    })?;
    scenarios.retain(is_chosen);
    if scenarios.is_empty() {
        bail!(Problem::new(format!("no scenario's name holds `{}`", suite.filter.join("` or `"))));
    }
    if let Some(Shard { index, total }) = how.and_then(|how| how.shard) {
        scenarios = scenarios.into_iter().skip(index - 1).step_by(total).collect();
    }
    if let Some(seed) = how.and_then(|how| how.shuffle) {
        scenarios.sort_by_cached_key(|scenario| {
            let mut hasher: DefaultHasher = DefaultHasher::new();
            (seed, &scenario.at.source.name).hash(&mut hasher);
            hasher.finish()
        });
    }
    Ok(scenarios)
}

pub fn new_pool(environment: Environment, suite: &Suite, task: &Task<'_>, scenarios: &[Scenario]) -> Pool {
    let (passes, reruns) = match task {
        Task::Run(how) => {
            (scenarios.len() * (1 + usize::from(how.both)), how.repeating.is_asked_for() || how.negative_control)
        }
        Task::Mutate(_) => (scenarios.len() * SCENARIOS_PER_CLUSTER * 2, true),
        Task::Probe => (scenarios.len(), false),
    };
    let size: usize = match (&environment.provider, suite.jobs) {
        (Provider::Existing(_), _) | (Provider::Kind(_), None) => 1,
        (_, Some(jobs)) => jobs.get().min(passes),
        (Provider::Local(_), None) => passes.div_ceil(SCENARIOS_PER_CLUSTER).min(most_clusters()),
    };
    Pool::new(environment, size, passes > 1 || reruns)
}

pub async fn run_all(pool: &mut Pool, scenarios: &[Scenario], how: &Running, first_job: usize, sink: Sink<'_>) {
    let mode = |negative_control: bool| Mode {
        negative_control,
        keep_going: how.keep_going,
        keep_cluster: how.keep,
        strict: how.strict,
        traces: !negative_control,
    };
    let modes: Vec<Mode> = if how.both { vec![mode(false), mode(true)] } else { vec![mode(how.negative_control)] };
    let reports: Vec<ScenarioReport> = run_modes(pool, scenarios, &modes, first_job, sink).await;
    let mut controls = reports.iter().filter(|report| report.negative_control).peekable();
    if controls.peek().is_some() && controls.all(|report| report.verdict == Verdict::Skipped) {
        sink(Event::Fault(Fault::new(
            Exit::Against,
            "the negative control had nothing to catch, so it proves nothing",
        )));
    }
    if how.strict && reports.iter().all(|report| report.exit() == Exit::Held) {
        untested_policies(&reports).for_each(|cause| sink(Event::Fault(Fault::new(Exit::Against, cause))));
    }
    if let Some(least) = how.min_coverage.filter(|_| reports.iter().all(|report| report.exit() == Exit::Held)) {
        too_little_coverage(&reports, least)
            .into_iter()
            .for_each(|cause| sink(Event::Fault(Fault::new(Exit::Against, cause))));
    }
}

fn too_little_coverage(reports: &[ScenarioReport], least: u8) -> Vec<String> {
    let all = coverage_in(reports);
    if all.is_empty() && least > 0 {
        return vec![
            "--min-coverage has nothing to measure: no scenario installs a validating policy with a binding".into(),
        ];
    }
    let installed = reports.iter().filter(|report| !report.negative_control).flat_map(|report| &report.policies);
    let unbound =
        installed.filter(|policy| !policy.mutating && all.iter().all(|coverage| coverage.policy != policy.name));
    let percents =
        all.iter().map(|coverage| (&coverage.policy, coverage.percent)).chain(unbound.map(|policy| (&policy.name, 0)));
    let too_low = percents.unique().filter(|(_, percent)| *percent < least.into());
    too_low
        .map(|(policy, percent)| format!("policy {policy} has {percent}% coverage, under --min-coverage {least}"))
        .collect()
}

fn untested_policies(reports: &[ScenarioReport]) -> impl Iterator<Item = String> {
    let main_runs = || reports.iter().filter(|report| !report.negative_control);
    let installed = move || main_runs().flat_map(|report| report.policies.iter().map(move |policy| (report, policy)));
    installed()
        .unique_by(|(_, policy)| (&policy.name, &policy.sha256))
        .filter(move |(_, policy)| {
            !installed().any(|(_, it)| it.exercised && it.name == policy.name && it.sha256 == policy.sha256)
        })
        .map(|(report, policy)| format!("{} installs policy {}, and no scenario tests it", report.file, policy.name))
}

async fn run_modes(
    pool: &mut Pool,
    scenarios: &[Scenario],
    modes: &[Mode],
    first_job: usize,
    sink: Sink<'_>,
) -> Vec<ScenarioReport> {
    let passes = scenarios.iter().cartesian_product(modes).zip(first_job..);
    let jobs = passes.map(|((scenario, mode), number)| Job { scenario, mode: *mode, number }).collect_vec();
    run_suite(pool, &jobs, sink).await
}

/// How many local control planes this machine runs well at once.
pub fn most_clusters() -> usize {
    (std::thread::available_parallelism().map_or(1, usize::from) * CLUSTERS_PER_CORE).min(MOST_CLUSTERS)
}
