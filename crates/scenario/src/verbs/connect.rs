//! `connect`.

use fencecheck_api::Method;
use fencecheck_case::ActionKind;
use fencecheck_manifest::{Problem, Problems};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::operation::Operation;
use crate::verb::{Target, Verb};

/// Sends a CONNECT request, such as exec, as far as admission. No stream is opened, so no command runs.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Connect {
    /// `KIND/NAME`, as kubectl takes it.
    object: String,
    /// Its namespace.
    namespace: Option<String>,
    /// `exec` (the default), `attach`, `portforward` or `proxy`.
    subresource: Option<String>,
    /// The command that an exec asks for.
    #[serde(default)]
    command: Vec<String>,
    /// The container of an exec or an attach.
    #[serde(default)]
    container: String,
    /// Whether an exec or an attach asks for standard input.
    #[serde(default)]
    stdin: bool,
    /// Whether it asks for a terminal.
    #[serde(default)]
    tty: bool,
}

impl Verb for Connect {
    const TAKES: &[&str] = &["subresource", "namespace"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        let fail = |cause: &str| Err(Problem::new(cause).into());
        let target = Target { object: self.object, namespace: self.namespace, subresource: self.subresource };
        let mut call = target.call(ActionKind::Connect, Method::Create, beside)?;
        if call.subresource.is_empty() {
            call.subresource = "exec".into();
        }
        match call.subresource.as_str() {
            "attach" | "portforward" | "proxy" if !self.command.is_empty() => {
                return fail("only an exec has a `command`");
            }
            "exec" | "attach" => call.query = vec![("stdout", "true".into()), ("container", self.container)],
            "portforward" | "proxy" if !self.container.is_empty() || self.stdin || self.tty => {
                return fail("only an exec or an attach has a `container`, `stdin` or `tty`");
            }
            "portforward" => {}
            // A proxy passes the request on, so it gets the one method that changes nothing.
            "proxy" => call.method = Method::Get,
            _ => return fail("`connect` goes to exec, attach, portforward or proxy"),
        }
        let flags = [("stdin", self.stdin), ("tty", self.tty)].into_iter().filter(|(_, is_set)| *is_set);
        call.query.extend(flags.map(|(flag, _)| (flag, "true".into())));
        call.query.extend(self.command.into_iter().map(|word| ("command", word)));
        Ok(Operation::Call(call))
    }
}
