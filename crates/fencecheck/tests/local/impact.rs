//! `impact` gives each manifest, live object and past write the server's verdict, and never a yes that was not given.

use fencecheck_api::Object;
use serde_json::json;

use crate::support::*;

const REGISTRIES: &str = "examples/image-registries/policy.yaml";

pub fn verdicts(ran: &Ran) -> Vec<String> {
    let line = |it: &serde_json::Value| {
        let words = ["/as", "/verb", "/kind", "/name", "/verdict", "/policy", "/through"].map(|key| it.text(key));
        words.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    ran.json().list("/impact").iter().map(line).collect()
}

fn workload(kind: &str, name: &str, pod: &str) -> String {
    let labels = format!("{{app: {name}}}");
    format!(
        "---\napiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: {name}, namespace: shop}}\n\
         spec: {{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}, spec: {pod}}}}}\n"
    )
}

#[test]
fn the_readme_shows_real_output() {
    let sandbox = Sandbox::with(&["examples"]);
    let ran = sandbox.local(&format!("impact {REGISTRIES} --objects examples/impact/manifests --html r.html")).exits(1);
    let page = sandbox.read("r.html");
    let (head, by_workload) = page.split_once("<h2 id=\"by-workload\">").unwrap();
    assert!(head.contains("Something would be stopped") && !head.contains("the claim") && !head.contains("scenario"));
    assert!(by_workload.contains("<td>CronJob shop/backup") && !by_workload.contains("<td>Deployment"), "{page}");
    assert_shown_in_readme("impact", ran.stdout.split_once("\n\n").unwrap().1);
}

#[test]
fn a_workload_is_judged_by_its_pods_and_what_cannot_be_judged_is_untested() {
    let sandbox = Sandbox::with(&["examples"]);
    let more = [
        workload(
            "StatefulSet",
            "db",
            "{priorityClassName: high, runtimeClassName: sandboxed, containers: [{name: a, image: postgres}]}",
        ),
        workload("DaemonSet", "agent", "{containers: [{name: a, image: registry.example.com/a}]}"),
        workload("Deployment", "empty", "{}"),
        "---\n{apiVersion: v1, kind: Pod, metadata: 7}\n".into(),
    ];
    let command =
        format!("fencecheck impact {REGISTRIES} --objects examples/impact/manifests --objects - --cluster local");
    let ran = sandbox
        .feed(&format!("{command} --format json --html r.html --junit r.xml --markdown r.md"), &more.concat())
        .exits(1);
    assert_eq!(
        verdicts(&ran),
        [
            "StatefulSet db refused image-registries Pod",
            "DaemonSet agent allowed",
            "Deployment empty untested",
            "Pod untested",
            "Deployment web allowed",
            "CronJob backup refused image-registries Pod",
            "Scraper web untested"
        ]
    );
    assert_eq!(
        (&ran.json()["impact"][5]["file"], &ran.json()["impact"][5]["line"]),
        (&json!("examples/impact/manifests/shop.yaml"), &json!(12))
    );
    ran.says("namespace shop").says("serviceaccount shop/web").says("priorityclass high").says("add its CRD");
    for report in ["r.html", "r.xml", "r.md"] {
        assert!(sandbox.read(report).contains("shop.yaml:12"), "{report}");
    }
    sandbox.assert_clean();
}

#[test]
fn each_kind_of_enforcer_gets_its_verdict_and_no_secret_is_shown() {
    let (sandbox, (port, authority)) = (Sandbox::with(&["examples"]), serve_webhook());
    let is_not = |name: &str| policy(name, &format!("!object.metadata.name.contains('{name}')"));
    let leaky =
        policy("leaky", "false\n      messageExpression: string(object.data.pin)").replace("configmaps", "secrets");
    let hook = format!(
        "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {{name: hook}}\nwebhooks:\n\
         - {{name: hook.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {{url: 'https://127.0.0.1:{port}', caBundle: {authority}}}, \
         rules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}}]}}\n"
    );
    let policies = [
        is_not("one"),
        is_not("two"),
        is_not("warn").replace("[Deny]", "[Warn]"),
        is_not("audit").replace("[Deny]", "[Audit]"),
        is_not("frozen").replace("CREATE, UPDATE, DELETE", "UPDATE"),
        policy("crash", "object.metadata.name != 'crash' || object.data.missing == ''"),
        leaky,
        hook,
        format!("---\n{}", sandbox.read("examples/default-team/policy.yaml")),
    ];
    let names = ["fine", "two-one", "warn", "audit", "frozen", "crash", "bad"];
    let others = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: hunter2-secret}}\n\
        ---\n{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: shop}, spec: {containers: [{name: a, image: a}]}}\n\
        ---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: shop}}}\n";
    sandbox
        .write("policy.yaml", policies.concat())
        .write("objects.yaml", names.map(|it| config_map(it, "")).concat() + others);
    let ran = sandbox
        .local("impact policy.yaml --objects objects.yaml --format json")
        .exits(1)
        .never_says("hunter2")
        .never_says("aHVudGVy");
    assert_eq!(
        verdicts(&ran),
        [
            "ConfigMap fine allowed",
            "ConfigMap two-one refused one",
            "ConfigMap warn warned warn",
            "ConfigMap audit audited audit",
            "ConfigMap frozen refused frozen",
            "ConfigMap crash errored crash",
            "ConfigMap bad refused hook.example.com",
            "Secret s refused leaky",
            "Pod p mutated default-team",
            "Namespace shop allowed"
        ]
    );
    assert_eq!(ran.json()["impact"][1]["others"][0]["policy"], "two");
}

#[test]
fn on_github_paths_are_relative_to_the_repository_and_the_summary_has_the_findings() {
    let mut sandbox = Sandbox::with(&["examples"]);
    let settings = [("GITHUB_WORKSPACE", sandbox.shown("")), ("GITHUB_STEP_SUMMARY", sandbox.shown("summary"))];
    sandbox.env.extend(settings.into_iter().chain([("GITHUB_ACTIONS", "true".into())]));
    let mut command =
        sandbox.command("fencecheck impact ../image-registries/policy.yaml --objects manifests --cluster local");
    let ran = Ran::of(command.current_dir(sandbox.path("examples/impact")).spawn().unwrap()).exits(1);
    ran.says("::error file=examples/impact/manifests/shop.yaml,line=12,");
    assert!(sandbox.read("summary").contains("**refused** `policy image-registries"));
}

#[test]
fn a_survey_that_could_show_nothing_does_not_pass() {
    let sandbox = Sandbox::with(&["examples"]);
    sandbox.write("map.yaml", config_map("a", "")).write("empty.yaml", "").write("broken.yaml", "a: 1\nb: [\n");
    sandbox.local("impact map.yaml --objects map.yaml").exits(2).says("holds no admission policy");
    sandbox
        .local(&format!("impact {REGISTRIES} --objects empty.yaml"))
        .exits(2)
        .says("empty.yaml holds no Kubernetes object");
    sandbox.local(&format!("impact {REGISTRIES} --objects broken.yaml")).exits(2).says("broken.yaml:");
    sandbox.write("log", sandbox.read("examples/impact/audit.log").replace(r#""verb":"patch""#, "oops"));
    sandbox.local(&format!("impact {REGISTRIES} --audit-log log")).exits(2).says("log:2: not an audit event");
    sandbox.write(
        "dry.yaml",
        policy("dry", "request.dryRun")
            .split("---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyB")
            .next()
            .unwrap(),
    );
    sandbox.local("impact dry.yaml --objects map.yaml").exits(3).says("reads `dryRun`").says("has no binding");
}

#[test]
fn a_live_cluster_is_only_read_and_its_log_shows_who_would_be_locked_out() {
    let server =
        Server::start(Sandbox::with(&["examples", "live"]), fencecheck_cluster::DEFAULT_VERSION, &Default::default());
    server.kubectl("create namespace shop");
    server.kubectl("apply -f examples/impact/rbac.yaml");
    server.kubectl("label namespace shop tier=test");
    server.kubectl("create configmap test --from-literal=most=2");
    server.kubectl("create secret generic pin --from-literal=pin=hunter2-secret");
    server.kubectl("create deployment large -n shop --image=a --replicas=3");
    server.kubectl("create deployment elsewhere --image=a --replicas=3");
    server.kubectl("create configmap old -n shop");
    server.kubectl("label configmap old -n shop tofu-estate=app");
    server.kubectl("create clusterrole reader --verb=get,list --resource=ns,cm,secrets,deploy");
    server.kubectl("create clusterrolebinding reader --clusterrole=reader --user=reader");
    server.write(
        "reader",
        server.read("kubeconfig").replace("\"client-key-data\"", "\"as\": \"reader\", \"client-key-data\""),
    );
    wait_until("the reader's role", || server.run("kubectl get deploy --kubeconfig reader").code == 0);
    let leaky = policy("leaky", "false\n      messageExpression: string(object.data.pin)")
        .replace("configmaps", "secrets, services");
    server.write("policy.yaml", server.read("examples/replica-limits/policy.yaml") + &leaky);

    let ran = server.local("impact policy.yaml --from-context fencecheck --kubeconfig reader --format json").exits(1);
    let ran = ran
        .never_says("hunter2")
        .never_says("aHVudGVy")
        .says("could not list services")
        .says("could not list serviceaccounts");
    assert_eq!(
        verdicts(&ran),
        [
            "Deployment elsewhere allowed",
            "Deployment large refused replica-limit",
            "Secret pin refused leaky",
            "Service * untested"
        ]
    );
    assert!(
        server.audit_log().contains("\"large\"")
            && !server.audit_log().contains(r#""impersonatedUser":{"username":"reader""#)
    );

    let start = server.audit_log().len();
    let [alice, bob] = ["alice", "bob"].map(|it| format!("-n shop --as system:serviceaccount:accounts:{it}"));
    server.kubectl(&format!("create configmap new {alice}"));
    server.kubectl(&format!("label configmap new tofu-estate=app {alice}"));
    server.kubectl(&format!("annotate configmap new a=b {bob}"));
    server.kubectl(&format!("delete configmap new {bob}"));
    server.kubectl(&format!("annotate configmap old a=b {bob}"));
    let past = |live: &str| {
        let all = verdicts(&server.local(&format!("impact {live} --audit-log log --format json")).exits(1));
        all.iter()
            .filter_map(|it| it.strip_prefix("system:serviceaccount:accounts:").map(String::from))
            .collect::<Vec<_>>()
    };
    wait_until("the last write in the log", || server.audit_log()[start..].contains(r#""name":"old""#));
    server.write("log", &server.audit_log()[start..]);
    let mut expected = [
        "alice create ConfigMap new allowed",
        "alice patch ConfigMap new allowed",
        "bob patch ConfigMap new refused estate-boundary",
        "bob delete ConfigMap new refused estate-boundary",
        "bob patch ConfigMap old refused estate-boundary",
    ];
    assert_eq!(past(&format!("{FENCE} --from-context fencecheck")), expected);
    server
        .write("rollout/fence.yaml", server.read(FENCE))
        .write("rollout/rbac.yaml", server.read("examples/impact/rbac.yaml"));
    expected[4] = "bob patch ConfigMap old untested";
    assert_eq!(past("rollout"), expected);
}

#[test]
fn an_update_whose_old_object_is_not_in_the_log_is_not_called_allowed() {
    let sandbox = Sandbox::with(&["examples", "live"]);
    let unlabelling = json!({
        "verb": "update", "user": {"username": "system:serviceaccount:accounts:bob"}, "responseStatus": {"code": 200},
        "objectRef": {"resource": "configmaps", "namespace": "shop", "name": "other", "apiVersion": "v1"},
        "requestObject": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other", "resourceVersion": "7"}},
    });
    let log = format!(
        "\u{feff}{}{unlabelling:#}\n{{\"verb\":",
        sandbox.read("examples/impact/audit.log").replace('\n', "\r\n")
    );
    sandbox.write("rollout/fence.yaml", sandbox.read(FENCE)).write("log", log);
    let ran = sandbox
        .local("impact rollout --objects examples/impact/rbac.yaml --audit-log log --format json")
        .exits(1)
        .says("cut off");
    let words: Vec<_> = ran.json().list("/impact").iter().map(|it| it.text("/verdict").to_owned()).collect();
    assert_eq!(words, ["allowed", "refused", "untested", "untested"]);
    ran.says("has no body").says("before this write is not known");
}
