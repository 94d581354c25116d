//! `start` and `stop`.

use fencecheck_manifest::{Node, Problem, Problems};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::action::Action;
use crate::beside::{Beside, agreed};
use crate::operation::{Operation, Program, SecretCopy, Webhook};
use crate::principal::ADMIN;
use crate::verb::Verb;

/// Runs a webhook as a local process, in place of a Service.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Start {
    /// A name for `stop` and for messages.
    name: String,
    /// The program and its arguments, with `${port}`, `${cert}`, `${key}`, `${certDir}` and `${kubeconfig}` filled in.
    #[schemars(with = "Vec<Node>")]
    run: Vec<String>,
    /// The Service that the configuration names, as `NAMESPACE/NAME:PORT`.
    serves: String,
    /// The loopback port of a program that cannot be told one.
    port: Option<u16>,
    /// Environment variables, filled in as `run` is.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Node>")]
    env: IndexMap<String, String>,
    /// The principal whose kubeconfig it gets. Without this it gets none.
    #[serde(rename = "as")]
    actor: Option<String>,
    /// The folder to copy each Secret's keys into, by `NAMESPACE/NAME`.
    #[serde(default)]
    secrets: IndexMap<String, String>,
    /// An action that is repeated until it holds. A write is a dry run.
    #[serde(default)]
    #[schemars(with = "Option<Action>")]
    ready: Option<Node>,
}

fn secret_copy((secret, folder): (String, String)) -> Result<SecretCopy, Problem> {
    let cause = match secret.split_once('/') {
        _ if folder.starts_with('/') || folder.split('/').any(|part| part == "..") => {
            format!("`{folder}` is outside the scenario's folder")
        }
        Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => {
            return Ok(SecretCopy { namespace: namespace.into(), name: name.into(), folder });
        }
        _ => format!("`{secret}` does not name a Secret; write NAMESPACE/NAME: FOLDER"),
    };
    Err(Problem::new(cause))
}

fn ready_action(node: Node) -> Result<Action, Problems> {
    if let Some(entry) = ["cases", "replay", "id", "start", "stop"].iter().find_map(|key| node.entry(key)) {
        return Err(entry.key.at.problem(format!("`ready` cannot have `{}`", entry.name())).into());
    }
    let mut problems = Problems::default();
    let action = Action::read(node, ADMIN, &mut problems);
    problems.or(action).map(|action| action.as_dry_run())
}

impl Verb for Start {
    const TAKES: &[&str] = &["timeout", "env"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        let mut launch = beside.launch();
        launch.env.extend(self.env);
        let webhook = Webhook {
            name: self.name,
            program: Program { arguments: self.run, launch },
            serves: self.serves.parse().map_err(Problem::new)?,
            port: self.port,
            actor: agreed("as", self.actor, &beside.actor)?,
            secrets: self.secrets.into_iter().map(secret_copy).collect::<Result<_, _>>()?,
            ready: self.ready.map(ready_action).transpose()?,
        };
        let cause = match () {
            () if webhook.program.arguments.is_empty() => "`run` needs a program",
            () if webhook.port.is_none() && !webhook.takes("port") => {
                "nothing tells the program where to listen; pass it `${port}`, or name its own port with `port`"
            }
            () if webhook.actor.is_none() && webhook.takes("kubeconfig") => "`${kubeconfig}` needs `as`",
            () => return Ok(Operation::Start(Box::new(webhook))),
        };
        Err(Problem::new(cause).into())
    }
}

/// Kills the webhook that was started under this name.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Stop(String);

impl Verb for Stop {
    const TAKES: &[&str] = &[];

    fn operation(self, _: &Beside) -> Result<Operation, Problems> {
        Ok(Operation::Stop(self.0))
    }
}
