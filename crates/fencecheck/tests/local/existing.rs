//! On a cluster that holds other people's objects, a run changes none of them and leaves none of its own.

use fencecheck_api::Object;
use rustix::process::Signal;

use crate::support::*;

const RUN: &str = "fencecheck run --cluster existing --context fencecheck";

fn inventory(server: &Server) -> Vec<String> {
    let kinds = "ns,pods,deploy,rs,cm,sa,csr,crd,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings";
    let describe = |it: &serde_json::Value| {
        format!("{} {}/{} {} {} {}", it.kind(), it.namespace(), it.name(), it.uid(), it["data"], it["spec"])
    };
    server.get(&format!("{kinds} -A")).list("/items").iter().map(describe).collect()
}

fn with_steps(server: &Server, head: &str, actions: &str) {
    server.write("scenario.yaml", format!("version: 1\n{head}\nsteps: [{{name: s, do: [{actions}]}}]"));
}

#[test]
fn a_run_undoes_what_it_made_and_touches_nothing_else() {
    let server = Server::new();
    server.install_fence();
    server.apply(&config_map("theirs", "labels: {tofu-estate: production}"));
    server.kubectl("run bare --image=bare --labels=app=web");
    let (before, kubeconfig) = (inventory(&server), server.read("kubeconfig"));

    // The run's own policy forbids the deletes that undo it.
    server
        .write("policy.yaml", policy("keep", "request.operation != 'DELETE'"))
        .write("own.yaml", config_map("own", ""));
    let principals = "principals: {a: {serviceAccount: team/a, credential: token}, b: {user: b, groups: [x, y, z], credential: certificate}}";
    let actions = "{apply: own.yaml}, {apply: own.yaml, set: {/data/key: new}}, {as: a, get: cm/own, expect: {refused: {rbac: true}}}, \
                   {delete: own.yaml, expect: {refused: {policy: keep}}}";
    with_steps(&server, &format!("{principals}\nsetup: [{{apply: policy.yaml}}]"), actions);
    assert_eq!(server.run(&format!("{RUN} --both")).exits(0).says("cluster: existing").verdicts(), ["ok", "caught"]);

    for action in [
        "{apply: live/kubernetes/estate-boundary.yaml, substitute: {Deny: Warn}}",
        "{apply: own.yaml, set: {/metadata/name: theirs}, unset: [/data]}",
        "{patch: {object: cm/theirs, merge: {data: {key: mine}}}}",
        "{apply: own.yaml, set: {/metadata/name: theirs, /data/key: mine}, serverSide: true}",
        "{delete: {object: cm/theirs}}",
        "{deleteCollection: {kind: cm}}",
        "{create: {apiVersion: v1, kind: ReplicationController, metadata: {name: web}, \
         spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}}",
        "{create: {apiVersion: v1, kind: Binding, metadata: {name: bare}, target: {kind: Node, name: any}}}",
        "{create: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, \
         template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}}",
    ] {
        with_steps(&server, "", action);
        server.run(RUN).exits(2).says("the run did not create it");
    }

    with_steps(
        &server,
        "principals: {canary: {user: canary}}",
        "{as: canary, delete: {object: cm/theirs}, dryRun: true, expect: {refused: {policy: estate-boundary}}}",
    );
    server.run(RUN).exits(0);
    // The same scenario as in CI, where it must install the fence itself.
    server.edit("scenario.yaml", "steps:", &format!("setup: [{{apply: {FENCE}}}]\nsteps:"));
    server.run(RUN).exits(0);
    server.run(&format!("{RUN} --break")).exits(2).says("will not remove policy estate-boundary");
    with_steps(&server, &format!("setup: [{{apply: {FENCE}}}]"), "{get: ns/default}");
    server.run(&format!("{RUN} --strict")).exits(1).says("no scenario tests it");

    with_steps(&server, "", "{apply: own.yaml}, {get: cm/never, eventually: 2m}");
    let child = server.start(RUN);
    wait_until("the run's object", || server.has("cm/own"));
    signal(child.id(), Signal::INT);
    Ran::of(child).exits(130);

    assert_eq!(inventory(&server), before);
    assert_eq!(server.read("kubeconfig"), kubeconfig);
    server.assert_clean();
}

#[test]
fn a_program_needs_the_flag_and_what_cannot_be_undone_is_reported() {
    let server = Server::new();
    with_steps(&server, "", "{run: [kubectl, create, cm, by-program]}");
    server.run(RUN).exits(2).says("--allow-run");
    assert!(!server.has("cm/by-program"));
    server.run(&format!("{RUN} --allow-run")).exits(0);

    server.write("closed.yaml", policy("closed", "false"));
    let refused = "{run: [kubectl, create, cm, once], expect: {refused: {policy: closed}}}";
    with_steps(&server, "setup: [{apply: closed.yaml}]", refused);
    let ran = server.run(&format!("{RUN} --allow-run --both")).exits(0).says("only the main run shows");
    assert_eq!(ran.verdicts(), ["ok", "caught"]);

    // There is no audit log to tell a CEL error from a refusal, and this one is printed over two lines.
    server.write("broken.yaml", policy("broken", "object.data.missing == 'x' &&\n\n        true"));
    with_steps(
        &server,
        "setup: [{apply: broken.yaml}]",
        "{run: [kubectl, create, cm, b], expect: {refused: {policy: broken}}}",
    );
    server.run(&format!("{RUN} --allow-run")).exits(1).says("CEL error");

    server.kubectl("create secret generic theirs --from-literal=a=hunter2-secret");
    with_steps(&server, "", "{run: [kubectl, get, secret/theirs, -o, yaml]}");
    server.run(&format!("{RUN} --allow-run --format json")).exits(0).says("a: (hidden)").never_says("aHVudGVy");

    server.write("held.yaml", config_map("held", "finalizers: [example.com/forever]"));
    with_steps(&server, "", "{apply: held.yaml}");
    server.run(RUN).exits(3).says("configmap default/held: its deletion is held by example.com/forever");
}

#[test]
fn what_an_existing_cluster_cannot_offer_is_refused_before_it_is_reached() {
    let sandbox = Sandbox::new();
    let principals = "principals: {a: {credential: static-token}, b: {user: b, groups: ['system:masters'], credential: certificate}}";
    sandbox.write("scenario.yaml", format!("version: 1\n{principals}\ncluster: {{featureGates: {{A: true}}}}\nsteps: [{{name: s, do: [{{get: ns/a}}]}}]"));
    sandbox.run(RUN).exits(2).says("token file only at start").says("system:masters").says("`cluster` settings");
    sandbox.run("fencecheck run --cluster existing").exits(2).says("needs --context");
    sandbox.run("fencecheck run --context fencecheck").exits(2).says("go with --cluster existing");
    for command in ["mutate", "probe"] {
        sandbox
            .run(&format!("fencecheck {command} --cluster existing --context fencecheck"))
            .exits(2)
            .says("throwaway");
    }
}
