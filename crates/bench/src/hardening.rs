//! What estate-hardening.yaml adds to a Pod create, in a namespace that is full of an estate's Deployments.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fencecheck_api::{Api, Poll, Request, Resource};
use fencecheck_cluster::{Cluster, DEFAULT_VERSION, Provider, ServerSpec};
use fencecheck_identity::User;
use serde_json::json;

use crate::measure::{Bench, Target, cost, median};

const DEPLOYMENTS: usize = 100;
const WRITES: usize = 500;

pub async fn run(bench: &mut Bench) -> Result<()> {
    let servers = [
        Server::start(bench, &["estate-boundary"]).await?,
        Server::start(bench, &["estate-hardening", "estate-boundary"]).await?,
    ];
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..WRITES {
        for (server, times) in servers.iter().zip(&mut times) {
            let started = Instant::now();
            server.holder.fetch(&server.pod("app")).await?;
            times.push(started.elapsed().as_secs_f64() * 1000.0);
        }
    }
    let [fenced, hardened] = times.map(median);
    bench.report("a Pod create beside 100 Deployments, with the fence", fenced, "ms", Target::None);
    bench.report("  with the hardening too", hardened / fenced, "x", Target::AtMost(1.5));
    Ok(())
}

struct Server {
    holder: Api,
    pods: Resource,
    _cluster: Cluster,
}

impl Server {
    /// The fence comes last among the files, so that its refusal shows all of them to be in force.
    async fn start(bench: &Bench, files: &[&str]) -> Result<Self> {
        let cluster = Cluster::start(&Provider::Local(DEFAULT_VERSION), &bench.tools, &ServerSpec::default()).await?;
        let kubeconfig = bench.path("hardening.kubeconfig");
        cluster.kubeconfig.write(kubeconfig.as_ref())?;
        let kubectl = |arguments: &[&str]| bench.kubectl(arguments).env("KUBECONFIG", &kubeconfig);
        let deployment = |number: usize| {
            let labels = json!({"role": format!("web-{number}")});
            json!({
                "apiVersion": "apps/v1", "kind": "Deployment",
                "metadata": {"name": format!("web-{number}"), "labels": {"tofu-estate": "app"}},
                "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {
                    "metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "web"}]},
                }},
            })
            .to_string()
        };
        cost(&kubectl(&["create", "-f", "-"]).stdin_bytes((0..DEPLOYMENTS).map(deployment).collect::<String>()))?;
        cost(&kubectl(&["create", "rolebinding", "holder", "--clusterrole=edit", "--user=holder"]))?;
        cost(&bench.program("estate", &["grant", "app", "user:holder"]).env("KUBECONFIG", &kubeconfig))?;
        for file in files {
            cost(&kubectl(&["apply", "-f", &format!("live/kubernetes/{file}.yaml")]))?;
        }
        let server = Self {
            holder: cluster.admin.impersonating(User::new("holder", ["system:authenticated"])),
            pods: fencecheck_api::Discovery::read(&cluster.admin).await?.named("pods").context("no Pods")?.clone(),
            _cluster: cluster,
        };
        let poll = Poll::new("the policies to take force", Duration::from_secs(20));
        while !server.holder.send(&server.pod("other").dry()).await?.message().contains("estate-boundary") {
            poll.again().await?;
        }
        Ok(server)
    }

    fn pod(&self, estate: &str) -> Request {
        self.pods.create(json!({
            "metadata": {"generateName": "pod-", "namespace": "default", "labels": {"tofu-estate": estate}},
            "spec": {"containers": [{"name": "main", "image": "web"}]},
        }))
    }
}
