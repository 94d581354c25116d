//! Real credentials: the server sees each as declared, and none shows up anywhere.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use rustix::process::Signal;

use crate::support::*;

const TOKENS: &str = "file-token-1,carol,1,\"ops,on call\"\r\nfile-token-2,dave,2\r\n";
const PRINCIPALS: &str = "version: 1
cluster: {tokenFile: tokens.csv}
principals:
  by-token: {serviceAccount: ci/deployer, credential: token}
  by-certificate: {user: erin, groups: [ops, a, b], credential: certificate}
  derived: {token: dev-token}
  random: {user: frank, credential: static-token}
  from-file: {user: carol, credential: static-token}
";

#[test]
fn no_token_or_private_key_is_in_any_output_report_or_argument_list() {
    let sandbox = Sandbox::new();
    let shown = "{run: [sh, -c, 'kubectl config view --raw | tee -a $READY.secrets; exit 1'], cases: [{as: admin}, {as: by-token}, \
                 {as: by-certificate}, {as: derived}, {as: random}, {as: from-file}]}";
    // It reads the arguments of every process, so no other test may use this word.
    let secret = "{create: {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: sesame7-secret}}, expect: {fields: {/data/a: other}}}";
    let arguments = "{run: [sh, -c, 'cat /proc/[0-9]*/cmdline > $READY.arguments; true']}";
    let literal = "{as: random, run: [kubectl, create, secret, generic, t, --from-literal=a=sesame7-literal], expect: {refused: {rbac: true}}}";
    let patch =
        "{as: random, patch: {object: secret/s, json: [{op: add, path: /stringData, value: {a: sesame7-patch}}]}}";
    let part = "{get: secret/s, expect: {matches: 'a.:..{12}'}}";
    let steps = [shown, secret, literal, patch, part, arguments]
        .map(|action| format!("  - {{name: s, do: [{action}]}}\n"))
        .concat();
    sandbox.write("tokens.csv", TOKENS).write("scenario.yaml", format!("{PRINCIPALS}steps:\n{steps}"));
    for format in ["text", "json"] {
        let command =
            format!("fencecheck run --cluster local --keep-going -v --format {format} --junit r.xml --html r.html");
        let ran =
            Ran::of(sandbox.command(&command).env("GITHUB_ACTIONS", "true").spawn().unwrap()).exits(1).says("(hidden)");
        let arguments = String::from_utf8_lossy(&std::fs::read(sandbox.path("ready.arguments")).unwrap()).into_owned();
        assert!(arguments.contains("--token-auth-file"));
        let everything = [ran.all(), sandbox.read("r.xml"), sandbox.read("r.html"), arguments].concat();
        let configs = sandbox.read("ready.secrets");
        let value = |line: &str| {
            ["token: ", "client-key-data: "].iter().find_map(|key| line.trim().strip_prefix(key).map(String::from))
        };
        let secrets: BTreeSet<_> = configs.lines().filter_map(value).collect();
        assert!(secrets.len() >= 6);
        for secret in secrets.iter().map(String::as_str).chain(["sesame7", "c2VzYW1lNy", "file-token-2", "PRIVATE KEY"])
        {
            assert!(!everything.contains(secret), "{secret} is shown");
        }
    }
}

#[test]
fn identity_reads_each_kind_of_file_and_asks_the_cluster_what_it_holds() {
    let sandbox = Sandbox::new();
    let steps = "steps: [{name: s, do: [{run: [estate, grant, app, 'group:ops']}, {run: [sh, -c, 'touch $READY; tail -f $KUBECONFIG > /dev/null']}]}]";
    let child = sandbox
        .write("tokens.csv", TOKENS)
        .write("scenario.yaml", format!("{PRINCIPALS}{steps}"))
        .start("fencecheck run --cluster local");
    wait_until("the grant", || sandbox.path("ready").exists());
    let file_of = |name: &str| {
        sandbox
            .run(&format!("find {} -name '*-{name}.kubeconfig'", sandbox.temporary.path().display()))
            .stdout
            .trim()
            .to_owned()
    };
    let identity = |file: &str| {
        sandbox
            .run(&format!("fencecheck identity {file} --kubeconfig {}", file_of("admin")))
            .exits(0)
            .never_says("file-token")
    };

    let ran = identity(&file_of("by-certificate"))
        .says("user      erin")
        .says("groups    ops, a, b, system:authenticated")
        .says("expires");
    ran.says("clusterrolebinding estate:app:Group:ops gives ClusterRole estate:app to Group ops").says("estates   app");
    identity(&file_of("by-token")).says("system:serviceaccount:ci:deployer").says("estates   none").never_says("eyJ");
    identity(&file_of("derived")).says("railgrid:static:47b9dce0e91570a1").never_says("dev-token");
    identity(&file_of("admin")).says("every estate");
    identity("tokens.csv").says("ops, on call").says("dave");

    let config: serde_json::Value = serde_json::from_slice(&std::fs::read(file_of("by-certificate")).unwrap()).unwrap();
    sandbox.write(
        "erin.crt",
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, config.text("/users/0/user/client-certificate-data"))
            .unwrap(),
    );
    sandbox.run("fencecheck identity erin.crt").exits(0).says("erin").never_says("binding");

    // A principal brings its own kubeconfig, and the server must agree with what is declared of it.
    let own = |user: &str| {
        format!(
            "version: 1\nprincipals: {{p: {{user: {user}, kubeconfig: {}}}}}\nsteps: [{{name: s, do: [{{get: ns/default}}]}}]",
            file_of("from-file")
        )
    };
    let run =
        format!("fencecheck run own.yaml --cluster existing --context fencecheck --kubeconfig {}", file_of("admin"));
    sandbox.write("own.yaml", own("carol")).run(&run).exits(0);
    sandbox.write("own.yaml", own("dave")).run(&run).exits(2).says("but the server sees carol");
    signal(child.id(), Signal::TERM);
    Ran::of(child).exits(143);

    sandbox.write("tokens.csv", "file-token-1,carol,1\n\nfile-token-2,dave\n");
    sandbox.run("fencecheck identity tokens.csv").exits(2).says("row 3").never_says("file-token");
    sandbox.run("fencecheck check").exits(2).says("tokens.csv: row 3").never_says("file-token");
}
