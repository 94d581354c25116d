//! Finds the kubeconfig and context that kubectl would use.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use crate::Object;

const ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Which kubeconfig and context to use, chosen as kubectl chooses.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// A file to use in place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// A context to use in place of the current one.
    pub context: Option<String>,
}

/// The kubeconfig that a Pod's ServiceAccount amounts to. `setting` reads the environment.
fn in_cluster(folder: &Path, setting: impl Fn(&str) -> Option<String>) -> Option<Value> {
    let (host, port) = (setting("KUBERNETES_SERVICE_HOST")?, setting("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let namespace = setting("POD_NAMESPACE").or_else(|| std::fs::read_to_string(folder.join("namespace")).ok());
    let (name, token) = (Connection::IN_CLUSTER, Some(folder.join("token")).filter(|it| it.is_file())?);
    Some(json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace.as_deref().map(str::trim)}}],
        "clusters": [{"name": name, "cluster": {"server": format!("https://{host}:{port}"), "certificate-authority": folder.join("ca.crt")}}],
        "users": [{"name": name, "user": {"tokenFile": token}}],
    }))
}

impl Connection {
    /// The name of the context that a Pod with no kubeconfig has.
    pub const IN_CLUSTER: &str = "in-cluster";

    fn read(&self) -> Result<Value> {
        let setting = |name: &str| std::env::var(name).ok().filter(|it| !it.is_empty());
        let listed = setting("KUBECONFIG").map(|paths| std::env::split_paths(&paths).collect());
        let usual = listed
            .unwrap_or_else(|| std::env::home_dir().map(|it| it.join(".kube/config")).into_iter().collect::<Vec<_>>());
        let files = self
            .kubeconfig
            .clone()
            .map_or_else(|| usual.iter().filter(|it| it.exists()).cloned().collect(), |it| vec![it]);
        let mut merged = Kubeconfig::default();
        for file in &files {
            // A parse error goes on to quote the file, keys and all.
            let first_line = |error| anyhow!("{}", format!("{error}").lines().next().unwrap_or_default());
            let read = Kubeconfig::read_from(file).and_then(|more| merged.merge(more)).map_err(first_line);
            merged = read.with_context(|| format!("cannot read the kubeconfig {}", file.display()))?;
        }
        match in_cluster(ACCOUNT_FOLDER.as_ref(), setting).filter(|_| merged.contexts.is_empty()) {
            Some(config) => Ok(config),
            None if files.is_empty() => bail!("cannot read the kubeconfig: there is none at {usual:?}"),
            None => Ok(serde_json::to_value(merged)?),
        }
    }

    /// Whether this is a Pod with no kubeconfig, so that there is only one cluster to mean.
    pub fn is_in_cluster(&self) -> bool {
        self.read().is_ok_and(|it| {
            it.text("/users/0/user/tokenFile").starts_with(ACCOUNT_FOLDER) && it["current-context"] == Self::IN_CLUSTER
        })
    }

    /// A kubeconfig that holds the chosen context alone, with absolute paths. The user's files are only read.
    pub fn resolve(&self) -> Result<Value> {
        let mut config = self.read()?;
        let name = self.context.clone().unwrap_or_else(|| config.text("/current-context").into());
        let named = |list: &str, name: &str| config.list(list).iter().find(|entry| entry["name"] == name).cloned();
        let context = named("/contexts", &name).with_context(|| format!("the kubeconfig has no context `{name}`"))?;
        let cluster = named("/clusters", context.text("/context/cluster"));
        let user = named("/users", context.text("/context/user"));
        config["clusters"] = cluster.into_iter().collect();
        config["users"] = user.into_iter().collect();
        config["contexts"] = vec![context].into();
        config["current-context"] = name.into();
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_with_a_token_reaches_its_own_cluster_and_verifies_it() {
        let folder = tempfile::tempdir().unwrap();
        let setting = |name: &str| {
            name.strip_prefix("KUBERNETES_SERVICE_").map(|it| if it == "HOST" { "fd00::1" } else { "443" }.into())
        };
        assert_eq!(in_cluster(folder.path(), setting), None);
        ["token", "namespace"].iter().for_each(|name| std::fs::write(folder.path().join(name), "shop\n").unwrap());
        let config = in_cluster(folder.path(), setting).unwrap();
        assert_eq!(
            config["clusters"][0]["cluster"],
            json!({"server": "https://[fd00::1]:443", "certificate-authority": folder.path().join("ca.crt")})
        );
        assert_eq!(config.text("/contexts/0/context/namespace"), "shop");
        assert_eq!(in_cluster(folder.path(), |_| None), None);
    }
}
