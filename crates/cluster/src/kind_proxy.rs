//! Lets kind's API server reach the proxy on this machine, and through it a webhook's process.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::engine::Engine;
use crate::error::BadSetting;
use crate::proxy::Proxy;

const DOCKER: Duration = Duration::from_secs(15);

/// A proxy, and its `HOST:PORT` as a container sees it.
///
/// A container cannot reach loopback, except where Docker runs in a virtual machine that forwards a name to it.
pub(crate) fn start(engine: &Engine) -> Result<(Proxy, String)> {
    let format = "{{range .IPAM.Config}}{{.Subnet}} {{.Gateway}} {{end}}";
    let bridge = engine.run(&["network", "inspect", "bridge", "--format", format], DOCKER).unwrap_or_default();
    // Docker leaves the gateway out until the bridge has had a container. It is then the subnet's first address.
    let first =
        |subnet: &str| Some(Ipv4Addr::from_bits(subnet.split_once('/')?.0.parse::<Ipv4Addr>().ok()?.to_bits() + 1));
    let gateway = bridge.split(' ').find_map(|word| word.parse().ok()).or_else(|| bridge.split(' ').find_map(first));
    if let Some(proxy) = gateway.and_then(|address| Proxy::start(IpAddr::V4(address)).ok()) {
        let address = proxy.address.to_string();
        return Ok((proxy, address));
    }
    let proxy = Proxy::start(Ipv4Addr::LOCALHOST.into())?;
    let address = format!("{}:{}", engine.host_name(), proxy.address.port());
    Ok((proxy, address))
}

/// Writes the kubeadm patch that sends the API server's calls by name to the proxy. Nodes are called by address.
pub(crate) fn write_patch(folder: &Path, address: &str, named_hosts: &[&str]) -> Result<()> {
    let direct = [&["0.0.0.0/0", "::/0"], named_hosts].concat().join(",");
    let env =
        json!([{"name": "HTTPS_PROXY", "value": format!("http://{address}")}, {"name": "NO_PROXY", "value": direct}]);
    let patch = json!({"spec": {"containers": [{"name": "kube-apiserver", "env": env}]}});
    Ok(fs::write(folder.join("kube-apiserver+strategic.json"), patch.to_string())?)
}

pub(crate) fn ensure_reachable(engine: &Engine, node: &str, address: &str) -> Result<()> {
    let device = format!("/dev/tcp/{}", address.replace(':', "/"));
    engine.run(&["exec", node, "bash", "-c", r#": < "$0""#, &device], DOCKER).map(drop).map_err(|error| {
        BadSetting::new(format!(
            "kind's node cannot reach this machine at {address}, so it cannot call a webhook that `start` runs. A firewall, \
             or a remote or rootless Docker, can be the cause; use --cluster local. The node said: {error}"
        ))
        .into()
    })
}
