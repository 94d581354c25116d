//! The command line. The comments on fields become its help.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand};
use fencecheck_identity::{ServiceAccount, Subject, static_token};

use crate::grant::Holder;
use crate::name::estate_name;

/// Keeps a folder of manifests and the objects labelled `tofu-estate` the same.
///
/// Long flags take one dash, as in OpenTofu, or two.
#[derive(Parser)]
#[command(name = "estate", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The root: a folder with estate.yaml and manifests
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    pub chdir: PathBuf,
    /// Print no colour
    #[arg(long, global = true)]
    pub no_color: bool,
    /// The kubeconfig, in place of KUBECONFIG and ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context, in place of the current one
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of objects that name none, in place of estate.yaml's or the context's
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Compare the root with the live objects, and write nothing
    Plan {
        /// Exit with 0 for no changes, 1 for an error and 2 for changes
        #[arg(long)]
        detailed_exitcode: bool,
        /// Print the plan as JSON
        #[arg(long)]
        json: bool,
        /// Plan to destroy the whole estate
        #[arg(long)]
        destroy: bool,
        #[command(flatten)]
        choices: Choices,
    },
    /// Carry the plan out
    Apply {
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        choices: Choices,
        /// Then wait until each Deployment, StatefulSet and DaemonSet has rolled out and each Job has completed
        #[arg(long)]
        wait: bool,
    },
    /// Delete the estate's objects
    Destroy(Writing),
    /// Check a renamed block, or move a block's objects here from another estate
    LiveMv {
        /// The block's old address
        old: String,
        /// Its new address
        #[arg(required_unless_present = "from_estate")]
        new: Option<String>,
        /// The estate that the objects are in now
        #[arg(long, value_name = "ESTATE", value_parser = estate_name)]
        from_estate: Option<String>,
        /// Have the server judge the move and store nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Take a block's objects out of the estate, and leave them running
    Release {
        /// The block's address, or KIND/NAME for an object that no block declares
        block: String,
        /// Have the server judge the release and store nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Give an estate to a ServiceAccount, a user or a group
    Grant(Granting),
    /// Take a grant away
    Revoke(Granting),
    /// Move a grant from one holder to another. No object changes
    Handover {
        /// The estate
        #[arg(value_parser = estate_name)]
        estate: String,
        /// The old holder: NAMESPACE/NAME, user:NAME or group:NAME
        #[arg(long, value_name = "HOLDER", value_parser = subject)]
        from: Subject,
        /// The new holder, written the same way
        #[arg(long, value_name = "HOLDER", value_parser = subject)]
        to: Subject,
        /// The kcp logical cluster of the old holder's ServiceAccount
        #[arg(long, value_name = "CLUSTER")]
        from_home_cluster: Option<String>,
        /// The kcp logical cluster of the new holder's ServiceAccount
        #[arg(long, value_name = "CLUSTER")]
        to_home_cluster: Option<String>,
        /// Bind only the new holder's qualified kcp name
        #[arg(long, requires = "to_home_cluster")]
        qualified_only: bool,
        /// Print the YAML and write nothing
        #[arg(long)]
        print: bool,
    },
    /// Ask the authorizer whether someone, by default you, holds an estate. Exits with 0 for yes and 1 for no
    CanUse {
        /// The estate
        #[arg(value_parser = estate_name)]
        estate: String,
        #[command(flatten)]
        who: Who,
        /// A group that the user or ServiceAccount is in; may be repeated
        #[arg(long, value_name = "GROUP", requires = "holder_choice")]
        member_of: Vec<String>,
    },
    /// Show each estate with its object count and holders
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(crate) struct Writing {
    /// Do not ask first
    #[arg(long)]
    pub auto_approve: bool,
    /// How long to wait for a deletion, by default 60s, and for -wait, by default 5m
    #[arg(long, value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,
}

#[derive(Args, Default)]
pub(crate) struct Choices {
    /// Take in unlabelled objects that are in the way
    #[arg(long)]
    pub adopt: bool,
    /// Delete this object and create it again; may be repeated
    #[arg(long, value_name = "KIND/[NAMESPACE/]NAME")]
    pub replace: Vec<String>,
    /// Destroy objects in one namespace and create them in another, when the default namespace has changed
    #[arg(long)]
    pub move_namespace: bool,
    /// Show the fields of each new object, however many there are
    #[arg(long)]
    pub verbose: bool,
}

#[derive(Args)]
pub(crate) struct Granting {
    /// The estate
    #[arg(value_parser = estate_name, requires = "holder_choice")]
    pub estate: String,
    #[command(flatten)]
    pub who: Who,
    /// Print the YAML and write nothing
    #[arg(long)]
    pub print: bool,
}

#[derive(Args)]
pub(crate) struct Who {
    /// The holder: NAMESPACE/NAME, user:NAME or group:NAME
    #[arg(group = "holder_choice", value_parser = subject)]
    holder: Option<Subject>,
    /// A ServiceAccount
    #[arg(long, alias = "service-account", group = "holder_choice", value_name = "NAMESPACE/NAME")]
    serviceaccount: Option<ServiceAccount>,
    /// A user
    #[arg(long, group = "holder_choice", value_name = "NAME")]
    user: Option<String>,
    /// A group
    #[arg(long, group = "holder_choice", value_name = "NAME")]
    group: Option<String>,
    /// The user derived from the static token on standard input
    #[arg(long, group = "holder_choice")]
    token_stdin: bool,
    /// The kcp logical cluster that the ServiceAccount comes from
    #[arg(long, value_name = "CLUSTER", requires = "holder_choice")]
    home_cluster: Option<String>,
    /// Leave out the ServiceAccount's plain name
    #[arg(long, requires = "home_cluster")]
    qualified_only: bool,
}

fn subject(text: &str) -> Result<Subject, String> {
    match text.split_once(':').map(|(kind, name)| (kind.to_lowercase(), name)) {
        Some((kind, name)) if kind == "user" && !name.is_empty() => Ok(Subject::User(name.into())),
        Some((kind, name)) if kind == "group" && !name.is_empty() => Ok(Subject::Group(name.into())),
        Some((kind, name)) if kind == "serviceaccount" => name.parse().map(Subject::ServiceAccount),
        // NAMESPACE:NAME is not taken, or `groups:platform` would be a ServiceAccount.
        _ => ServiceAccount::from_username(text)
            .or_else(|| text.parse().ok().filter(|_| text.contains('/')))
            .map(Subject::ServiceAccount)
            .ok_or_else(|| "write NAMESPACE/NAME, user:NAME or group:NAME".into()),
    }
}

pub(crate) fn holder(subject: Subject, home: Option<&str>, qualified_only: bool) -> Result<Holder> {
    match (subject, home) {
        (Subject::User(name) | Subject::Group(name), _) if name.is_empty() => bail!("the holder's name is empty"),
        (subject, None) => Ok(Holder(vec![subject])),
        (Subject::ServiceAccount(account), Some(home)) => Subject::in_workspace(&account, home, qualified_only)
            .map(Holder)
            .ok_or_else(|| anyhow!("`{home}` is not a logical cluster's name, which is not empty and has no colon")),
        _ => bail!("only a ServiceAccount has a home cluster"),
    }
}

impl Who {
    pub(crate) fn holder(self) -> Result<Option<Holder>> {
        let named = self.holder.or(self.serviceaccount.map(Subject::ServiceAccount));
        let mut subject: Option<Subject> = named.or(self.user.map(Subject::User)).or(self.group.map(Subject::Group));
        if self.token_stdin {
            let input: String = std::io::read_to_string(std::io::stdin()).context("cannot read the token")?;
            let token: &str = input.trim_start_matches('\u{feff}').trim();
            ensure!(
                !token.is_empty() && !token.contains(char::is_whitespace),
                "standard input must hold one token and nothing else"
            );
            subject = Some(Subject::User(static_token::derive(&token.into()).rbac_user));
        }
        subject.map(|subject| holder(subject, self.home_cluster.as_deref(), self.qualified_only)).transpose()
    }
}

/// Gives each of our long flags that was typed with one dash a second.
pub(crate) fn with_two_dashes(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let command: clap::Command = Arguments::command();
    let flags = command.get_subcommands().chain([&command]).flat_map(clap::Command::get_arguments);
    let longs: HashSet<&str> = flags.filter_map(clap::Arg::get_long).chain(["help", "version"]).collect();
    let respell = |argument: OsString| match argument.to_str().and_then(|text| text.strip_prefix('-')) {
        Some(flag) if longs.contains(flag.split('=').next().unwrap_or(flag)) => format!("--{flag}").into(),
        _ => argument,
    };
    arguments.map(respell).collect()
}
