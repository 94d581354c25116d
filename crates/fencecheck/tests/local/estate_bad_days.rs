//! Ordinary slips cost no data and print no password, and what kubectl takes converges.

use fencecheck_api::Object;

use crate::estate_converges::{APPLY, PLAN};
use crate::estate_loses_nothing::{DESTROY, after_the_plan, with_root};
use crate::support::*;

const VOLUME_CLAIM: &str = "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: zdata, namespace: shop}\n\
                     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n";
const DEPLOYMENT: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  \
                          selector: {matchLabels: {role: web}}\n  template:\n    metadata: {labels: {role: web}}\n    \
                          spec: {containers: [{name: web, image: 'web:1'}]}\n";
const JOB: &str = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\nspec:\n  suspend: true\n  \
                   template: {spec: {restartPolicy: Never, containers: [{name: main, image: 'tool:1'}]}}\n";

fn object(kind: &str, name: &str, rest: &str) -> String {
    let group = if kind.contains("Role") { "rbac.authorization.k8s.io/" } else { "" };
    format!("---\napiVersion: {group}v1\nkind: {kind}\nmetadata: {{name: {name}}}\n{rest}\n")
}

#[test]
fn a_failed_render_and_a_slipped_namespace_destroy_nothing() {
    let server = with_root();
    server.kubectl("create ns shop");
    server.run(&format!("{APPLY} -n shop")).exits(0);
    for nothing in ["", "\n", "---\n# Source: chart/a.yaml\n---\n", "apiVersion: v1\nkind: List\nitems: []"] {
        server.write("app/a.yaml", nothing).run(&format!("{APPLY} -n shop")).exits(1).says("no object in app/a.yaml");
    }
    server.write("app/a.yaml", config_map("a", "")).write("app/empty.yaml", "");
    server.run(&format!("{PLAN} -n shop")).exits(0);
    server.remove("app/empty.yaml");

    server.run(APPLY).exits(1).says("`namespace: shop` in estate.yaml").says("-move-namespace");
    assert!(server.has("-n shop cm/a") && !server.has("cm/a"));
    server.write("app/estate.yaml", "estate: app\nnamespace: shop").run(PLAN).exits(0);
    server.edit("app/estate.yaml", "shop", "default").run(&format!("{APPLY} -move-namespace")).exits(0);
    assert!(!server.has("-n shop cm/a") && server.has("cm/a"));
}

#[test]
fn a_root_destroys_nothing_outside_its_namespaces() {
    let server = Server::new();
    for name in ["one", "two"] {
        let objects = object("Namespace", name, "") + &object("ClusterRole", name, "") + &config_map("a", "");
        server.write(&format!("{name}/estate.yaml"), format!("estate: app\nnamespaces: [{name}]\nnamespace: {name}"));
        server.write(&format!("{name}/all.yaml"), objects);
        server
            .run(&format!("estate apply -auto-approve -chdir={name}"))
            .exits(0)
            .says("3 added, 0 changed, 0 destroyed");
    }
    server.run("estate plan -destroy -chdir=two").exits(0).says("3 to destroy").never_says("destroy namespace one");
}

#[test]
fn the_plan_names_what_goes_with_a_namespace_or_a_crd() {
    let server = with_root();
    server.write("app/crd.yaml", std::fs::read(repository().join("scenarios/common/widgets.yaml")).unwrap());
    server.write("app/ns.yaml", object("Namespace", "shop", "")).run(APPLY).exits(0);
    server.apply(
        &(config_map("aa", "namespace: shop") + VOLUME_CLAIM + &object("Secret", "theirs, namespace: shop", "")),
    );
    server.apply("apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: dial}");
    let plan = server.run("estate plan -destroy -chdir=app").exits(0).stdout;
    let contents: Vec<_> = plan.lines().filter_map(|line| line.strip_prefix("    - with it goes ")).collect();
    assert_eq!(
        contents,
        ["widget default/dial", "persistentvolumeclaim shop/zdata", "secret shop/theirs", "configmap shop/aa"]
    );
    server.edit("app/crd.yaml", "served: true", "served: false").run(APPLY).exits(0);
    server.run(DESTROY).exits(1).says("it serves no version");

    server.remove("app/ns.yaml");
    after_the_plan(&server, "estate apply -chdir=app", "-n shop create secret generic late")
        .exits(1)
        .says("since the plan it has gained secret shop/late");
    assert!(!server.get("ns/shop").is_terminating());
}

#[test]
fn a_kept_or_released_object_stays() {
    let server = with_root();
    server.write("app/b.yaml", config_map("b", "")).write("app/ns.yaml", object("Namespace", "shop", ""));
    server.write("app/c.yaml", config_map("c", "namespace: shop, annotations: {choudoufu.intentius.io/keep: 'true'}"));
    server.run(APPLY).exits(0);
    server.kubectl("annotate cm/a choudoufu.intentius.io/keep=true");
    server.edit("app/a.yaml", "value", "other").run(APPLY).exits(0);
    server.run(&format!("{APPLY} -replace=configmap/a")).exits(1).says("will not replace");
    server.run(DESTROY).exits(1).says("configmap shop/c (kept by its annotation)");

    let uid = server.get("cm/b").uid().to_owned();
    server.run("estate release b -chdir=app -dry-run").exits(0).says("would be released");
    server.run(PLAN).exits(0);
    server.run("estate release b -chdir=app").exits(0).says("remove the file");
    server.remove("app/a.yaml");
    server.remove("app/b.yaml");
    server.run(APPLY).exits(0).says("default/a has the annotation").says("No changes");
    let released = server.get("cm/b");
    assert_eq!((released.uid(), released.label("tofu-estate")), (uid.as_str(), None));
    assert!(server.has("cm/a"));
}

#[test]
fn no_secret_value_reaches_the_output() {
    let server = with_root();
    let tell = policy("tell", "false").replace("configmaps", "secrets");
    server.apply(&tell.replace("false\n", "false\n      messageExpression: \"'weak: ' + string(object.data.a)\"\n"));
    wait_until("the policy", || {
        server.run("kubectl create secret generic s --from-literal=a=b --dry-run=server").code != 0
    });
    for rest in [
        "stringData: {a: 73914682}",
        "data: {a: 73914682}",
        "data: {a: 'not base64 73914682'}",
        "stringData: {a: [73914682]}",
        "stringData: a:73914682",
        "stringData:\npassword: '73914682'",
        "stringData: {a: '73914682'}\n73914682: x",
        "type: {a: '73914682'}",
        "immutable: '73914682'",
        "stringData: {a: '73914682'}",
        "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: '{73914682'}",
    ] {
        server.write("app/s.yaml", object("Secret", "s", rest));
        server.run(&format!("{APPLY} -verbose")).exits(1).never_says("73914682").never_says("NzM5MTQ2ODI");
    }
}

#[test]
fn writes_go_in_order_of_need_and_the_callers_own_access_goes_last() {
    let server = with_root();
    let token = "t, annotations: {kubernetes.io/service-account.name: z}";
    let rules = "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]";
    let binding = "roleRef: {kind: Role, name: kim}\nsubjects: [{kind: User, name: kim}]";
    let objects = [
        object("Secret", token, "type: kubernetes.io/service-account-token"),
        object("Pod", "p", "spec: {serviceAccountName: z, containers: [{name: c, image: i}]}"),
        object("ServiceAccount", "z", ""),
        object("RoleBinding", "kim", binding),
        object("Role", "kim", rules),
    ];
    server.write("app/all.yaml", objects.concat()).write("app/estate.yaml", "estate: app\nnamespaces: [default]");
    let applied = server.run(APPLY).exits(0).stdout;
    let at = |text: &str| applied.find(&format!("{text}: added")).unwrap();
    assert!(at("default/z") < at("default/t") && at("default/z") < at("default/p"));
    server.run(&format!("{DESTROY} --as kim")).exits(0).says("6 destroyed");
    wait_until("everything to go", || !server.has("cm/a sa/z rolebinding/kim role/kim"));
}

#[test]
fn defaults_duplicates_and_immutable_fields_have_a_way_through() {
    let server = with_root();
    let converges = || {
        server.run(APPLY).exits(0);
        server.run(PLAN).exits(0);
    };
    server.write("app/web.yaml", DEPLOYMENT).write("app/job.yaml", JOB);
    converges();
    server.write("app/web.yaml", format!("{DEPLOYMENT}  strategy: {{type: Recreate}}\n"));
    converges();
    assert_eq!(server.get("deploy/web")["spec"]["strategy"], serde_json::json!({"type": "Recreate"}));

    let twice = DEPLOYMENT.replace("'web:1'", "'web:1', env: [{name: A, value: one}, {name: A, value: two}]");
    server.write("app/twice.yaml", twice.replace("web", "twice"));
    converges();
    server.edit("app/twice.yaml", "two", "three");
    converges();
    assert_eq!(server.get("deploy/twice").text("/spec/template/spec/containers/0/env/1/value"), "three");

    server.edit("app/job.yaml", "tool:1", "tool:2");
    server.run(APPLY).exits(1).says("spec.template cannot be").says("-replace=job/migrate").never_says("finishes");
    server.edit("app/job.yaml", "Never", "Sometimes");
    server.run(&format!("{APPLY} -replace=job/migrate")).exits(1).says("it was not deleted");
    server.edit("app/job.yaml", "Sometimes", "Never");
    server.run(&format!("{APPLY} -replace=job/migrate")).exits(0).says("replaced");
    server.run(PLAN).exits(0);
}

#[test]
fn kubectl_scale_is_drift_where_the_manifest_has_no_replicas_and_an_autoscaler_is_not() {
    let server = with_root();
    server.write("app/web.yaml", DEPLOYMENT).run(APPLY).exits(0);
    for replicas in [3, 0] {
        server.kubectl(&format!("scale deploy/web --replicas={replicas}"));
        server.run(PLAN).exits(2).says("spec.replicas");
        server.run(APPLY).exits(0);
        assert_eq!(server.get("deploy/web")["spec"]["replicas"], 1);
    }
    server.kubectl("autoscale deploy/web --min=4 --max=5");
    wait_until("the autoscaler", || server.get("deploy/web")["spec"]["replicas"] == 4);
    server.run(PLAN).exits(0);
    server.edit("app/web.yaml", "web:1", "web:2").run(APPLY).exits(0);
    assert_eq!(server.get("deploy/web")["spec"]["replicas"], 4);
    server.kubectl("scale deploy/web --replicas=0");
    server.run(PLAN).exits(0);
}

#[test]
fn wait_follows_rollouts_and_jobs_and_a_large_plan_is_a_line_for_each_object() {
    let server = with_root();
    server.write("app/web.yaml", DEPLOYMENT);
    server.run(&format!("{APPLY} -wait -timeout=2s")).exits(1).says("waited 2s for deployment default/web");
    server.write("app/web.yaml", format!("{DEPLOYMENT}  replicas: 0\n"));
    server.run(&format!("{APPLY} -wait")).exits(0).says("deployment default/web: ready");
    server.write("app/job.yaml", JOB.replace("suspend: true", "activeDeadlineSeconds: 1"));
    server.run(&format!("{APPLY} -wait")).exits(1).says("job default/migrate: it has failed");

    server.write("app/many.yaml", (0..100).map(|number| config_map(&format!("c{number}"), "")).collect::<String>());
    assert_eq!(server.run(PLAN).exits(2).says("-verbose").stdout.lines().count(), 103);
    server.run(&format!("{PLAN} -verbose")).exits(2).says("data.key");
}
