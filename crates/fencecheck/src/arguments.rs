//! The command line. The comments on fields become its help.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use fencecheck_api::Connection;
use fencecheck_engines::Options;
use fencecheck_output::FileKind;

/// Proves that a Kubernetes admission policy keeps the right people out.
#[derive(Parser)]
#[command(
    name = "fencecheck",
    version,
    after_help = "Exit codes: 0 held, 1 a verdict went against the claim, 2 bad usage or input, 3 could not test."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// A folder with your own etcd, kube-apiserver and kube-controller-manager, and optionally kubectl, helm and tofu
    #[arg(long, global = true, env = "FENCECHECK_BIN_DIR", value_name = "DIR", hide_env_values = true)]
    pub bin_dir: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run scenarios against a real control plane
    Run {
        #[command(flatten)]
        suite: Suite,
        #[command(flatten)]
        how: Running,
    },
    /// Change each policy in one place at a time, and report the changes that no scenario notices
    Mutate {
        #[command(flatten)]
        suite: Suite,
        #[command(flatten)]
        how: Mutating,
    },
    /// Try other routes to each refused write, and report the ones that get through
    Probe {
        #[command(flatten)]
        suite: Suite,
    },
    #[command(flatten)]
    Ask(Question),
    /// Validate scenarios without a cluster
    Check {
        /// Scenario names, files or folders
        #[arg(value_name = "NAME|PATH")]
        scenarios: Vec<String>,
    },
    /// List the scenarios in ./scenarios and those built in
    List,
    /// Write a scenario for a policy, with cases that it finds on a real server
    Init(Initializing),
    /// Print the JSON Schema of a scenario file
    Schema,
    /// Say what is present, what `auto` would choose, and how to fix what is missing
    Doctor,
    /// Fill the cache of programs ahead of time
    Fetch {
        /// The Kubernetes versions to fetch
        #[arg(long, value_name = "VERSION", value_delimiter = ',')]
        kubernetes: Vec<String>,
        /// Fetch every pinned version, and Helm, OPA and OpenTofu
        #[arg(long, conflicts_with = "kubernetes")]
        all: bool,
        /// Look up again what the lock file has for them
        #[arg(long)]
        update: bool,
    },
    /// Remove what killed runs left and end warm control planes, or remove the kept clusters that are named
    Clean {
        /// Names that --keep or --list printed
        names: Vec<String>,
        /// Only list
        #[arg(long, alias = "dry-run")]
        list: bool,
    },
    /// Show who a certificate, a kubeconfig or a token file makes its holder
    Identity {
        /// The file
        file: PathBuf,
        #[command(flatten)]
        connection: Cluster,
    },
    /// The process behind `--warm`
    #[command(hide = true)]
    KeepWarm {
        home: PathBuf,
        #[arg(value_parser = humantime::parse_duration)]
        idle: Duration,
    },
    /// Print a completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub enum Question {
    /// Say what is wrong with a policy: its holes, lockouts, errors and dead parts, each shown on a real server
    Review(Reviewing),
    /// Say which manifests, live objects or past writes a policy would stop
    Impact(Impacting),
    /// Say why a policy refuses or allows each object: the rule, selector or clause that decided, and what it read
    Explain(Explaining),
    /// Print each request that the old and the new policies answer differently
    Diff(Diffing),
    /// Try every principal of a scenario on every object that its setup makes
    Matrix {
        /// A scenario's name, file or folder. The default is ./scenario.yaml
        #[arg(value_name = "NAME|PATH")]
        scenario: Option<String>,
        /// Run the steps up to this id, number or name first
        #[arg(long, value_name = "STEP")]
        after: Option<String>,
        /// Only this principal, which may be `admin`; may be repeated
        #[arg(long = "as", value_name = "NAME")]
        actors: Vec<String>,
        /// Only objects of this kind; may be repeated
        #[arg(long = "kind", value_name = "KIND")]
        kinds: Vec<String>,
        /// Save the grid
        #[arg(long, value_name = "FILE", conflicts_with = "check", value_parser = output_of(fencecheck_survey::GRID))]
        write: Option<PathBuf>,
        /// Fail when the grid differs from a saved one
        #[arg(long, value_name = "FILE")]
        check: Option<PathBuf>,
        #[command(flatten)]
        leniency: Leniency,
        #[command(flatten)]
        venue: Venue,
        #[command(flatten)]
        reports: Reports,
    },
    /// Write Kyverno's and Gatekeeper's policies as Kubernetes' own kinds. Needs no cluster
    Convert {
        /// A manifest file or folder with the policies
        policy: PathBuf,
        /// The folder to write a file for each policy into
        #[arg(short, long, value_name = "FOLDER", default_value = "converted")]
        output: PathBuf,
        #[command(flatten)]
        reading: Reading,
        #[command(flatten)]
        reports: Reports,
    },
    /// Turn the suites of gator, kat, kaptest and `kyverno test` into scenarios
    Import {
        /// A suite, or a folder to search for them
        path: PathBuf,
        /// The folder to write the scenarios into
        #[arg(short, long, value_name = "FOLDER", default_value = "scenarios")]
        output: PathBuf,
        #[command(flatten)]
        venue: Venue,
        #[command(flatten)]
        reports: Reports,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("subjects").required(true).multiple(true))]
pub struct Impacting {
    /// A manifest file or folder with the policies and what comes with them, or a scenario that installs them
    pub policy: PathBuf,
    /// Manifests: a file, a folder, a kustomization, or - for standard input; may be repeated
    #[arg(long, value_name = "PATH", group = "subjects")]
    pub objects: Vec<String>,
    /// A live cluster, which is only read. Beside --objects or --audit-log it supplies namespaces, params and RBAC
    #[arg(long, value_name = "NAME", group = "subjects", conflicts_with = "repeating")]
    pub from_context: Option<String>,
    /// The kubeconfig that holds that context, in place of KUBECONFIG and ~/.kube/config
    #[arg(long, value_name = "FILE", requires = "from_context")]
    pub kubeconfig: Option<PathBuf>,
    /// An audit log in JSON, or - for standard input
    #[arg(long, value_name = "FILE", group = "subjects")]
    pub audit_log: Option<String>,
    /// The namespace of manifests that name none, or the namespaces of a live cluster to look at
    #[arg(short, long, value_name = "NAME", conflicts_with = "audit_log")]
    pub namespace: Vec<String>,
    /// Create the objects as this user, in place of an ordinary one who may write them
    #[arg(long = "as", value_name = "USER", conflicts_with = "audit_log")]
    pub actor: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long, value_name = "GROUP", requires = "actor")]
    pub as_group: Vec<String>,
    #[command(flatten)]
    pub repeating: Repeating,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub leniency: Leniency,
    #[command(flatten)]
    pub venue: Venue,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args)]
pub struct Reviewing {
    /// A manifest file or folder with the policies and what comes with them, or a scenario that installs them
    pub policy: PathBuf,
    /// Your own manifests to start from; may be repeated
    #[arg(long, value_name = "PATH")]
    pub objects: Vec<PathBuf>,
    /// A file of known findings, each with a reason. Only a new one fails
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Write today's findings to this file, for --baseline
    #[arg(long, value_name = "FILE", conflicts_with = "baseline", value_parser = output_of(fencecheck_review::BASELINE))]
    pub write_baseline: Option<PathBuf>,
    /// Also write a SARIF report, for code scanning
    #[arg(long, value_name = "FILE", value_parser = output_of(fencecheck_report::SARIF))]
    pub sarif: Option<PathBuf>,
    /// Review the K-th of N equal parts of the policies
    #[arg(long, value_name = "K/N", value_parser = shard)]
    pub shard: Option<Shard>,
    /// How many control planes to run at once
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub leniency: Leniency,
    #[command(flatten)]
    pub venue: Venue,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args)]
pub struct Explaining {
    #[command(flatten)]
    pub impacting: Impacting,
    /// The objects as they are stored. Each is updated to its namesake among --objects, or else deleted; may be repeated
    #[arg(long, value_name = "PATH", group = "subjects", conflicts_with = "audit_log")]
    pub old: Vec<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("requests").multiple(true))]
pub struct Diffing {
    /// The old policies: a manifest file or folder, a scenario that installs them, rego:PATH, or pod-security:LEVEL
    pub old: PathBuf,
    /// The new ones. With --base, the default is OLD as it is now
    #[arg(required_unless_present = "base")]
    pub new: Option<PathBuf>,
    /// Take OLD from this Git commit
    #[arg(long, value_name = "GIT_REF")]
    pub base: Option<String>,
    /// Try these manifests too, or - for standard input; may be repeated
    #[arg(long, value_name = "PATH", group = "requests")]
    pub objects: Vec<String>,
    /// Try the writes of these scenarios too; may be repeated
    #[arg(long, value_name = "NAME|PATH", group = "requests")]
    pub scenarios: Vec<String>,
    /// Try only those, and do not search for a difference
    #[arg(long, requires = "requests")]
    pub no_search: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub leniency: Leniency,
    #[command(flatten)]
    pub venue: Venue,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args)]
pub struct Reading {
    /// Take each policy that only audits or warns as if it denied
    #[arg(long)]
    pub enforce: bool,
}

impl Reading {
    /// The path in an argument, and how its policies are read. `rego:` before it chooses the Rego of each template.
    pub fn of<'a>(&self, argument: &'a Path) -> (&'a Path, Options) {
        let in_rego = argument.to_str().and_then(|text| text.strip_prefix("rego:"));
        (in_rego.map_or(argument, Path::new), Options { enforces: self.enforce, prefers_rego: in_rego.is_some() })
    }
}

#[derive(Args)]
pub struct Leniency {
    /// Exit 0 in place of 3 when something was not judged. The report still names it
    #[arg(long)]
    pub allow_untested: bool,
}

/// A cluster that is already there.
#[derive(Args, Clone)]
pub struct Cluster {
    /// The context of an existing cluster
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig that holds it, in place of KUBECONFIG and ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

impl From<Cluster> for Connection {
    fn from(Cluster { context, kubeconfig }: Cluster) -> Self {
        Self { kubeconfig, context }
    }
}

#[derive(Args)]
pub struct Suite {
    /// Scenario names, files, or folders to search for scenario.yaml. The default is ./scenario.yaml, or else ./scenarios
    #[arg(value_name = "NAME|PATH")]
    pub scenarios: Vec<String>,
    /// Keep the scenarios whose name holds this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// Where to run. `auto` is kind when kind and Docker work, and local otherwise
    #[arg(long, value_enum, default_value_t)]
    pub cluster: ClusterChoice,
    /// The Kubernetes version or `latest`, or several separated by commas
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    pub kubernetes: Vec<String>,
    /// The node image for kind
    #[arg(long, env = "FENCECHECK_KIND_IMAGE", value_name = "IMAGE", hide_env_values = true)]
    pub kind_image: Option<String>,
    #[command(flatten)]
    pub existing: Cluster,
    /// `token` gives impersonated ServiceAccounts real tokens
    #[arg(long, value_enum, default_value_t)]
    pub credential: CredentialChoice,
    /// How many control planes to run at once
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args)]
pub struct Reports {
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE", value_parser = output_of(fencecheck_report::JUNIT))]
    pub junit: Option<PathBuf>,
    /// Also write an HTML report
    #[arg(long, value_name = "FILE", value_parser = output_of(fencecheck_report::HTML))]
    pub html: Option<PathBuf>,
    /// Also write a Markdown report
    #[arg(long, value_name = "FILE", value_parser = output_of(fencecheck_report::MARKDOWN))]
    pub markdown: Option<PathBuf>,
    /// Show every request and answer
    #[arg(short, long)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct Running {
    /// Run the negative control: remove the policy, and require the refused writes to go through
    #[arg(long = "break")]
    pub negative_control: bool,
    /// Run each scenario and then its negative control, for one report
    #[arg(long, conflicts_with = "negative_control")]
    pub both: bool,
    /// Fail on a policy that no scenario sees refuse, warn or audit, on a webhook that failed open, and on a refused
    /// program that stored something
    #[arg(long, conflicts_with = "negative_control")]
    pub strict: bool,
    /// Fail unless this percentage of each validating policy's validations and conditions was seen to decide
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(..=100), conflicts_with = "negative_control")]
    pub min_coverage: Option<u8>,
    /// Go on after a failed step
    #[arg(long)]
    pub keep_going: bool,
    /// Leave the cluster running, and print a kubeconfig for each principal
    #[arg(long, conflicts_with = "repeating")]
    pub keep: bool,
    /// Allow `run` actions on an existing cluster, where their writes can be neither guarded nor undone
    #[arg(long)]
    pub allow_run: bool,
    /// Run the K-th of N equal parts of the suite
    #[arg(long, value_name = "K/N", value_parser = shard)]
    pub shard: Option<Shard>,
    /// Run in the random order that this seed gives
    #[arg(long, value_name = "SEED")]
    pub shuffle: Option<u64>,
    #[command(flatten)]
    pub repeating: Repeating,
}

#[derive(Args)]
#[group(id = "repeating", multiple = false)]
pub struct Repeating {
    /// Run again whenever a file is saved, on a warm control plane
    #[arg(long)]
    pub watch: bool,
    /// Leave the control plane up for the next such run, until it has been idle this long
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, default_missing_value = "10m")]
    #[arg(value_parser = humantime::parse_duration)]
    pub warm: Option<Duration>,
}

impl Repeating {
    pub fn is_asked_for(&self) -> bool {
        self.watch || self.warm.is_some()
    }
}

#[derive(Args)]
pub struct Mutating {
    /// List the mutants and try none. Needs no cluster
    #[arg(long)]
    pub list: bool,
    /// Mutate only this policy; may be repeated
    #[arg(long, value_name = "NAME")]
    pub policy: Vec<String>,
    /// A file that accepts missed mutants, each with a reason
    #[arg(long, value_name = "FILE")]
    pub accept: Option<PathBuf>,
    /// Give each mutant runs of its own, in place of having many in force at once
    #[arg(long)]
    pub plain: bool,
    /// Add the case that catches each missed mutant to its scenario
    #[arg(long, conflicts_with_all = ["list", "no_search"])]
    pub write: bool,
    /// Do not search for those cases
    #[arg(long)]
    pub no_search: bool,
    /// Pass when each policy has at least this percentage of its viable mutants caught
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(..=100))]
    pub min_score: Option<u8>,
    /// A file of known misses. Only a new one fails
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Write today's misses to this file, for --baseline
    #[arg(long, value_name = "FILE", conflicts_with_all = ["list", "baseline", "write"])]
    #[arg(value_parser = output_of(fencecheck_mutate::BASELINE))]
    pub write_baseline: Option<PathBuf>,
}

#[derive(Args)]
pub struct Initializing {
    /// A manifest file or folder with a policy, and whatever comes with it
    pub policy: PathBuf,
    /// The scenario to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "scenario.yaml")]
    pub output: PathBuf,
    /// Your own manifests to start from; may be repeated
    #[arg(long, value_name = "PATH")]
    pub objects: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub venue: Venue,
}

/// A throwaway cluster.
#[derive(Args)]
pub struct Venue {
    /// Where to ask. `auto` is kind when kind and Docker work, and local otherwise
    #[arg(long, value_enum, default_value_t)]
    pub cluster: ClusterChoice,
    /// The Kubernetes version
    #[arg(long, value_name = "VERSION")]
    pub kubernetes: Option<String>,
    /// The node image for kind
    #[arg(long, env = "FENCECHECK_KIND_IMAGE", value_name = "IMAGE", hide_env_values = true)]
    pub kind_image: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum ClusterChoice {
    #[default]
    Auto,
    Local,
    Kind,
    Existing,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum CredentialChoice {
    #[default]
    #[value(alias = "impersonate")]
    Declared,
    Token,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

/// One of several equal parts of a suite.
#[derive(Clone, Copy)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub total: usize,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let shard = text
        .split_once('/')
        .and_then(|(index, total)| Some(Shard { index: index.parse().ok()?, total: total.parse().ok()? }));
    shard.filter(|it| (1..=it.total).contains(&it.index)).ok_or("write K/N, with K from 1 to N")
}

/// Refuses a file that holds something else, before any work is done.
fn output_of(kind: FileKind) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(move |path| kind.check(&path).map(|()| path))
}
