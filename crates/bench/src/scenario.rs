//! The twelve steps from cold: against a bare control plane's boot, on OPA, and on kind.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use duct::Expression;
use fencecheck_api::{Api, Poll};
use fencecheck_cluster::{DEFAULT_VERSION, Program, kind_readiness, unique_suffix};
use serde_json::json;

use crate::measure::{Bench, Cost, Target, cost, median, median_seconds};

const ROUNDS: usize = 7;
const KIND_ROUNDS: usize = 3;

fn twelve_steps(bench: &Bench, cluster: &str) -> Expression {
    bench.program("fencecheck", &["run", "k8s-the-label-is-the-boundary", "--cluster", cluster])
}

pub async fn local(bench: &mut Bench) -> Result<()> {
    let (mut boots, mut runs): (Vec<f64>, Vec<Cost>) = Default::default();
    for _ in 0..ROUNDS {
        boots.push(bare_boot(bench).await?);
        runs.push(cost(&twelve_steps(bench, "local"))?);
    }
    let (boot, run) = (median(boots), median(runs.iter().map(|it| it.seconds).collect()));
    bench.report("boot of a bare etcd and API server", boot, "s", Target::None);
    bench.report("the twelve steps, cold start to exit", run, "s", Target::None);
    bench.report("  against the bare boot", run / boot, "x", Target::AtMost(1.8));
    bench.report(
        "  the harness's peak memory",
        runs.iter().map(|it| it.megabytes).fold(0.0, f64::max),
        "MB",
        Target::AtMost(100.0),
    );
    Ok(())
}

pub fn on_opa(bench: &mut Bench) -> Result<()> {
    let on_opa = bench.program("fencecheck", &["run", "k8s-opa-the-label-is-the-boundary", "--cluster", "local"]);
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        times[0].push(cost(&twelve_steps(bench, "local"))?.seconds);
        times[1].push(cost(&on_opa)?.seconds);
    }
    let [built_in, opa] = times.map(median);
    bench.report("the twelve steps on OPA", opa, "s", Target::None);
    bench.report("  against the built-in fence", opa / built_in, "x", Target::AtMost(2.0));
    Ok(())
}

struct Server(duct::Handle);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait().map(drop)).ok();
    }
}

/// Default flags, but for free ports and the few that the API server cannot start without.
async fn bare_boot(bench: &Bench) -> Result<f64> {
    let (etcd, api_server) =
        (bench.tools.get(Program::Etcd).await?, bench.tools.get(Program::ApiServer(DEFAULT_VERSION)).await?);
    let folder: tempfile::TempDir = tempfile::tempdir()?;
    let (key, token) = (rcgen::KeyPair::generate()?, unique_suffix());
    fs::write(folder.path().join("key"), key.serialize_pem())?;
    fs::write(folder.path().join("public"), key.public_key_pem())?;
    fs::write(folder.path().join("tokens"), format!("{token},admin,1\n"))?;
    let listeners: Vec<TcpListener> = (0..3).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<_, _>>()?;
    let ports: Vec<u16> =
        listeners.into_iter().map(|it| it.local_addr().map(|address| address.port())).collect::<Result<_, _>>()?;
    let (client, peer) = (format!("http://127.0.0.1:{}", ports[0]), format!("http://127.0.0.1:{}", ports[1]));
    let start = |program: &Path, flags: String| {
        duct::cmd(program, flags.split_whitespace()).dir(folder.path()).stdout_null().stderr_null().unchecked().start()
    };
    let api: Api = Api::connect(&json!({
        "current-context": "bare",
        "contexts": [{"name": "bare", "context": {"cluster": "bare", "user": "bare"}}],
        "clusters": [{"name": "bare", "cluster": {"server": format!("https://127.0.0.1:{}", ports[2]), "insecure-skip-tls-verify": true}}],
        "users": [{"name": "bare", "user": {"token": token}}],
    }))
    .await?;

    let started: Instant = Instant::now();
    let _etcd: Server = Server(start(
        &etcd,
        format!("--listen-client-urls={client} --advertise-client-urls={client} --listen-peer-urls={peer}"),
    )?);
    let _api_server: Server = Server(start(
        &api_server,
        format!(
            "--etcd-servers={client} --secure-port={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
             --cert-dir=. --token-auth-file=tokens --service-account-issuer=bare --service-account-key-file=public --service-account-signing-key-file=key",
            ports[2]
        ),
    )?);
    let poll: Poll = Poll::new("a bare API server to be ready", Duration::from_secs(60));
    while !api.get_path("/readyz").await.is_ok_and(|answer| answer.is_success()) {
        poll.again().await?;
    }
    Ok(started.elapsed().as_secs_f64())
}

pub fn on_kind(bench: &mut Bench) -> Result<()> {
    if let Err(why) = kind_readiness() {
        println!("kind was not measured: {why:#}");
        return Ok(());
    }
    let image: String = std::env::var("FENCECHECK_KIND_IMAGE").unwrap_or_else(|_| "kindest/node:v1.34.3".into());
    let (name, kubeconfig) = (format!("bench-{}", unique_suffix()), bench.path("kind.kubeconfig"));
    let (mut creates, mut runs): (Vec<f64>, Vec<f64>) = Default::default();
    for _ in 0..KIND_ROUNDS {
        let created: Result<Cost> = cost(&duct::cmd!(
            "kind",
            "create",
            "cluster",
            "--name",
            &name,
            "--image",
            &image,
            "--kubeconfig",
            &kubeconfig
        ));
        cost(&duct::cmd!("kind", "delete", "cluster", "--name", &name, "--kubeconfig", &kubeconfig))?;
        creates.push(created?.seconds);
        runs.push(cost(&twelve_steps(bench, "kind"))?.seconds);
    }
    let (create, run, local) =
        (median(creates), median(runs), median_seconds(&twelve_steps(bench, "local"), KIND_ROUNDS)?);
    bench.report("kind create cluster", create, "s", Target::None);
    bench.report("the twelve steps on kind", run, "s", Target::None);
    bench.report("the twelve steps on the local cluster", local, "s", Target::None);
    bench.report("  kind against local", run / local, "x", Target::AtLeast(3.0));
    bench.report("  what the harness adds to kind create cluster", run - create, "s", Target::AtMost(10.0));
    Ok(())
}
