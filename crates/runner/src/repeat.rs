//! A request in words, and as the kubectl command that repeats it.

use fencecheck_api::{Method, Object, PatchType, Request};
use fencecheck_identity::{ServiceAccount, User};
use serde_json::Value;

/// Such as `patch configmap shop/settings`.
pub fn describe(request: &Request) -> String {
    let name: &str = request.object_name();
    let verb: &str = match request.method {
        _ if request.is_connect() => "connect to",
        Method::Get if name.is_empty() => "list",
        Method::Get => "get",
        Method::Create if request.subresource.is_empty() => "create",
        Method::Create => "post to",
        Method::Replace => "replace",
        Method::Patch(PatchType::Apply) => "apply",
        Method::Patch(_) => "patch",
        Method::Delete if name.is_empty() => "delete all",
        Method::Delete => "delete",
    };
    let mut words: String = match (name, request.namespace.as_str()) {
        ("", "") => format!("{verb} {}", request.resource.plural),
        ("", namespace) => format!("{verb} {} in {namespace}", request.resource.plural),
        (name, namespace) => format!("{verb} {}", request.resource.describe(namespace, name)),
    };
    if !request.subresource.is_empty() {
        words += &format!(" ({})", request.subresource);
    }
    words
}

/// Joins words so that a shell reads them back unchanged.
pub(crate) fn shell_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| {
        let is_plain: bool =
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c));
        if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<String>>().join(" ")
}

/// The command that sends `request` as `user`, from a cluster admin's kubeconfig.
pub fn kubectl_command(request: &Request, user: Option<&User>) -> String {
    let mut body: Option<Value> = request.payload();
    if request.resource.full_name() == "secrets" {
        let maps = body
            .iter_mut()
            .flat_map(Value::as_object_mut)
            .flatten()
            .filter(|(key, _)| ["data", "stringData"].contains(&key.as_str()));
        maps.flat_map(|(_, map)| map.as_object_mut())
            .flat_map(|map| map.values_mut())
            .for_each(|value| *value = "(hidden)".into());
    }
    let object: String = format!("{}/{}", request.resource.full_name(), request.name);
    let whole: bool = request.subresource.is_empty();
    let cascade: String = body.as_ref().map_or("", |body| body.text("/propagationPolicy")).to_lowercase();
    let path: String = request.path();
    let raw = |verb: &str| (vec![verb.into(), "--raw".into(), path.clone()], true);
    let strings = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<String>>();
    let (mut words, is_raw): (Vec<String>, bool) = match request.method {
        Method::Get if whole && !request.name.is_empty() => (strings(&["get", &object, "-o", "yaml"]), false),
        Method::Get => raw("get"),
        Method::Create if whole && !request.resource.is_review() => (strings(&["create"]), false),
        Method::Create => raw("create"),
        Method::Replace if whole => (strings(&["replace"]), false),
        Method::Replace => raw("replace"),
        Method::Patch(PatchType::Apply) => (strings(&["apply", "--server-side", "--force-conflicts"]), false),
        Method::Patch(kind) => {
            let patch: String = body.take().unwrap_or_default().to_string();
            (strings(&["patch", &object, &format!("--type={kind:?}").to_lowercase(), "-p", &patch]), false)
        }
        Method::Delete if request.name.is_empty() => raw("delete"),
        Method::Delete => {
            body = None;
            let cascade: String = format!("--cascade={}", if cascade.is_empty() { "background" } else { &cascade });
            (strings(&["delete", &object, &cascade]), false)
        }
    };
    if !is_raw {
        words.extend((!request.namespace.is_empty()).then(|| format!("--namespace={}", request.namespace)));
        words.extend((!whole).then(|| format!("--subresource={}", request.subresource)));
        words.extend(request.dry_run.then(|| "--dry-run=server".into()));
    }
    words.extend(user.into_iter().flat_map(impersonation));
    let command: String = format!("kubectl {}", shell_words(words));
    match body {
        Some(body) => format!("printf %s {} | {command} -f -", shell_words([body.to_string()])),
        None if request.method == Method::Create => format!("{command} -f /dev/null"),
        None => command,
    }
}

fn impersonation(user: &User) -> Vec<String> {
    let mut groups: Vec<&String> = user.groups.iter().filter(|group| *group != "system:authenticated").collect();
    // The server adds a ServiceAccount's own groups, as long as none is named.
    if ServiceAccount::from_username(&user.username)
        .is_some_and(|account| account.user().groups.iter().eq(groups.iter().copied()))
    {
        groups.clear();
    }
    let uid: Option<String> = (!user.uid.is_empty()).then(|| format!("--as-uid={}", user.uid));
    [format!("--as={}", user.username)]
        .into_iter()
        .chain(groups.iter().map(|group| format!("--as-group={group}")))
        .chain(uid)
        .collect()
}
