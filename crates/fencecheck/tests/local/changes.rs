//! `diff` finds what an edit to a policy changes, and `matrix` what an edit to anything does to people's rights.

use fencecheck_api::Object;

use crate::support::*;

fn changes(ran: &Ran) -> Vec<String> {
    ran.json()
        .list("/changes")
        .iter()
        .map(|it| format!("{} > {}: {}", it.text("/old"), it.text("/new"), it.text("/request")))
        .collect()
}

#[test]
fn the_explorer_finds_an_edit_from_git_by_itself_and_claims_no_equality() {
    let sandbox = Sandbox::new();
    let rule = |most: u8, reserved: &str| {
        policy(
            "size",
            &format!("int(object.?data.size.orValue('0')) <= {most} && object.metadata.name != '{reserved}'"),
        )
    };
    sandbox.write("policies/size.yaml", rule(5, "root").replace("CREATE, UPDATE, DELETE", "CREATE"));
    for line in ["init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm one"] {
        sandbox.run(&format!("git {line}")).exits(0);
    }
    sandbox.edit("policies/size.yaml", "<= 5", "< 6");
    // As the pre-commit hook runs it, in the environment that git gives a hook in a linked work tree.
    let hooks = std::fs::read_to_string(repository().join(".pre-commit-hooks.yaml")).unwrap();
    let entry = hooks.lines().find_map(|line| line.strip_prefix("  entry: ").filter(|it| it.contains("diff"))).unwrap();
    let hook = sandbox
        .command(&format!("{entry} policies --cluster local"))
        .env("GIT_DIR", sandbox.path(".git"))
        .spawn()
        .unwrap();
    Ran::of(hook).exits(0).says("requests tried. Others may still differ.");
    sandbox.edit("policies/size.yaml", "< 6", "<= 7").edit(
        "policies/size.yaml",
        "!= 'root'",
        "!= 'root' && object.metadata.name != 'top'",
    );
    let found = changes(&sandbox.local("diff --base HEAD policies --format json").exits(1));
    assert!(found[0].starts_with("refused > allowed") && found[0].contains("size"), "{found:?}");
    assert!(found.last().unwrap().starts_with("allowed > refused: create configmap default/top"), "{found:?}");
    assert_eq!(sandbox.run("git status --short").stdout, " M policies/size.yaml\n");
    sandbox.local("diff --base nowhere policies").exits(2).says("cannot read `nowhere` from git");
}

#[test]
fn scenarios_and_manifests_show_a_changed_param_and_users_text_stays_text() {
    let sandbox = Sandbox::with(&["examples"]);
    sandbox.write(
        "old/policy.yaml",
        sandbox.read("examples/replica-limits/policy.yaml").replace("'At most '", "'<b>`x`</b> @all '"),
    );
    sandbox.write("new/policy.yaml", sandbox.read("old/policy.yaml"));
    for (side, most) in [("old", 3), ("new", 0)] {
        sandbox.write(
            &format!("{side}/params.yaml"),
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: test}}, data: {{most: '{most}'}}}}"),
        );
    }
    sandbox.write("objects.yaml", config_map("unrelated", ""));
    let ran = sandbox
        .local("diff old new --scenarios examples/replica-limits --objects objects.yaml --no-search --format markdown")
        .exits(1);
    ran.says("**newly refused** `` by policy replica-limit: <b>`x`</b> @all 0 replicas")
        .says("scenario.yaml:")
        .never_says("unrelated");
}

#[test]
fn a_mutation_that_comes_out_otherwise_is_a_change() {
    let sandbox = Sandbox::with(&["examples"]);
    sandbox.write("new.yaml", sandbox.read("examples/default-team/policy.yaml").replace("{\"team\":", "{\"owner\":"));
    let ran = sandbox
        .local("diff examples/default-team/policy.yaml new.yaml --format json")
        .exits(1)
        .says("+ /metadata/labels/owner");
    assert!(changes(&ran).iter().any(|it| it.starts_with("mutated > mutated")), "{}", ran.all());
}

#[test]
fn the_readme_has_the_fences_grid_and_a_gained_right_fails_the_check() {
    let sandbox = Sandbox::with(&["examples", "live", "scenarios"]);
    let command = format!("matrix {CLAIM} --after applied --kind configmap");
    let grid = sandbox.local(&format!("{command} --write grid.yaml --html grid.html")).exits(0).stdout;
    assert_shown_in_readme("matrix", grid.split("\n\n").nth(1).unwrap());
    assert!(sandbox.read("grid.html").contains("refused by estate-boundary"));
    sandbox.edit(FENCE, "[CREATE, UPDATE, DELETE]", "[CREATE, UPDATE]");
    let ran = sandbox.local(&format!("{command} --check grid.yaml")).exits(1).never_says("loses");
    ran.says("bob gains delete on configmap/database in shop: it was refused by estate-boundary, and is allowed");
    sandbox.local(&format!("matrix {CLAIM} --after aplied")).exits(2).says("applied");
    sandbox
        .write("grid.yaml", "version: 1\nobjects: [a]\n")
        .local(&format!("{command} --check grid.yaml"))
        .exits(2)
        .says("grid.yaml:2");
}

#[test]
fn the_matrix_tries_subresources_and_either_way_to_update() {
    let sandbox = Sandbox::new();
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [\
        {apiGroups: ['', apps], resources: [deployments, deployments/scale], verbs: [update]}, \
        {apiGroups: [''], resources: [pods/exec, pods/eviction, pods/binding, serviceaccounts/token], verbs: [create]}]}";
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: dev}]}";
    let programs = ["run, bare, --image=a", "create, deployment, web, --image=a", "create, sa, robot"]
        .map(|it| format!("{{run: [kubectl, {it}]}}"))
        .join(", ");
    sandbox.write(
        "no-exec.yaml",
        policy("no-exec", "false").replace("configmaps", "pods/exec").replace("CREATE, UPDATE, DELETE", "CONNECT"),
    );
    let setup = format!("[{{apply: [{role}, {binding}, no-exec.yaml]}}, {programs}]");
    sandbox.write("scenario.yaml", format!("version: 1\nprincipals: {{dev: {{user: dev}}}}\nsetup: {setup}\nsteps: [{{name: s, do: [{{get: ns/default}}]}}]"));
    let report = sandbox.local("matrix --format json").exits(0).json();
    let not_by_rbac = report.list("/matrix").iter().filter(|it| it["by"] != "rbac");
    let cells: Vec<_> =
        not_by_rbac.map(|it| ["/verb", "/object", "/verdict"].map(|key| it.text(key)).join(" ")).collect();
    assert_eq!(
        cells,
        [
            "update deployment/web allowed",
            "scale deployment/web allowed",
            "binding pod/bare allowed",
            "eviction pod/bare allowed",
            "exec pod/bare refused",
            "token serviceaccount/robot allowed"
        ]
    );
}

#[test]
fn an_edit_that_no_request_reached_is_not_called_harmless() {
    let sandbox = Sandbox::new();
    let other = policy_on("other", "configmaps", "CREATE", "has(object.data)");
    let diff = |old: &str, new: &str| {
        sandbox.write("old.yaml", format!("{other}{old}")).write("new.yaml", format!("{other}{new}"));
        sandbox.local("diff old.yaml new.yaml")
    };
    let shell = policy_on("shell", "pods/exec", "CONNECT", "false");
    diff(&shell, "").exits(1).says("NEWLY ALLOWED was refused by policy shell");
    let root = |resources: &str| policy_on("root", resources, "CREATE", "object.metadata.name != 'root'");
    diff(&root("serviceaccounts, serviceaccounts/token"), &root("serviceaccounts")).exits(1).says("token");
    diff(&root("serviceaccounts, serviceaccounts/none"), &root("serviceaccounts"))
        .exits(3)
        .says("policy root has changed, and no request tried that on serviceaccounts/none");
    let unless =
        |uid: &str| root("serviceaccounts").replace("'root'", &format!("'root' || object.metadata.uid == '{uid}'"));
    diff(&unless("a"), &unless("b"))
        .exits(3)
        .says("no request for which `object.metadata.uid == 'b'` in validations[0] decides by being true");

    let reading = |params: &str| {
        policy_on("sized", "serviceaccounts", "CREATE", "size(object.metadata.name) <= int(params.data.most)")
            .replace("  validations:", "  paramKind: {apiVersion: v1, kind: ConfigMap}\n  validations:")
            .replace(
                "[Deny]",
                &format!("[Deny], paramRef: {{name: {params}, namespace: default, parameterNotFoundAction: Deny}}"),
            )
    };
    diff(&reading("strict"), &reading("loose")).exits(3).says("policy sized has changed, and its params were made up");
    let renamed = shell.replace("shell", "renamed").replace("  validations:", "  failurePolicy: Fail\n  validations:");
    diff(&(reading("strict") + &shell), &(reading("strict").replace(" <= ", "<=") + &renamed)).exits(0);
    let params = ["strict", "loose"].map(|name| config_map(name, "").replace("key: value", "most: '9'")).concat();
    diff(&(reading("strict") + &params), &(reading("loose") + &params)).exits(0);
}

#[test]
fn the_search_aims_at_the_edit_and_a_rewrite_that_means_the_same_passes() {
    let sandbox = Sandbox::new();
    let pods = |name: &str, expressions: &[&str]| {
        policy_on(name, "pods", "CREATE", &expressions.join("\n    - expression: >-\n        "))
    };
    let (images, hosts) = (
        "request.namespace in ['a', 'b', 'c', 'd', 'e', 'f', 'g'] || object.spec.containers.all(c, c.image.startsWith('hub.example/'))",
        "!(object.spec.?hostPID.orValue(false) && object.spec.?hostIPC.orValue(false) && object.spec.?hostNetwork.orValue(false))",
    );
    sandbox.write("old.yaml", pods("p", &[images, hosts]));
    let diff = |new: String| sandbox.write("new.yaml", new).local("diff old.yaml new.yaml --format json");
    let found = changes(&diff(pods("p", &[&images.replace("'e', ", "'e', 'x', ")])).exits(1));
    assert!(found.iter().any(|change| change.starts_with("refused > allowed: create pod x/")), "{found:?}");
    assert!(
        found.iter().any(|change| ["hostPID", "hostIPC", "hostNetwork"].iter().all(|field| change.contains(field))),
        "{found:?}"
    );
    let rewritten = images.replace("object.spec.containers.all(c, c", "!object.spec.containers.exists(each, !each");
    diff(pods("p", &[&rewritten]) + &pods("split", &[hosts])).exits(0);
}

#[test]
fn an_edit_of_a_pattern_in_the_params_or_of_a_custom_kinds_versions_is_no_pass() {
    let sandbox = Sandbox::new();
    let diff = |old: &str, from: &str, to: &str| {
        sandbox.write("old.yaml", old).write("new.yaml", old.replace(from, to)).local("diff old.yaml new.yaml")
    };
    let matching = policy_on("p", "configmaps", "CREATE", "object.metadata.name.matches(params.data.key)")
        .replace("  validations:", "  paramKind: {apiVersion: v1, kind: ConfigMap}\n  validations:")
        .replace("[Deny]", "[Deny], paramRef: {name: names, namespace: default, parameterNotFoundAction: Deny}")
        + &config_map("names", "namespace: default").replace("value", "'^app-[a-z]+$'");
    diff(&matching, "[a-z]+", "[a-km-z][a-z]*").exits(3).says("only samples `object.metadata.name.matches");
    let routes = policy_on("p", "httproutes", "CREATE", "object.metadata.name != 'a'")
        .replace("apiGroups: ['']", "apiGroups: [gateway.networking.k8s.io]");
    diff(&routes, "resourceRules", "matchPolicy: Exact\n    resourceRules").exits(3).says("matchPolicy");
}

#[test]
fn a_change_that_no_condition_shows_is_found_too() {
    let sandbox = Sandbox::with(&["examples"]);
    let diff = |old: &str, from: &str, to: &str| {
        assert!(old.contains(from), "{old}");
        sandbox.write("old.yaml", old).write("new.yaml", old.replace(from, to)).local("diff old.yaml new.yaml")
    };
    let flag = policy_on("p", "pods", "CREATE", "!has(object.spec.hostPID) || object.spec.hostPID == false");
    diff(&flag, "object.spec.hostPID == false", "!object.spec.hostPID").exits(0);
    let noted = "  auditAnnotations: [{key: a, valueExpression: \"has(object.metadata.labels) ? string(object.metadata.labels.a) : ''\"}]\n  validations:";
    diff(&flag, "  validations:", noted).exits(1).says("no such key: a");
    let check = "authorizer.group('').resource('nodes').namespace(request.namespace).check('use').allowed()";
    diff(&policy_on("p", "configmaps", "CREATE", check), ".namespace(request.namespace)", "")
        .exits(1)
        .says("use nodes in default");

    let (team, status) = (
        "Object{metadata: Object.metadata{labels: {\"team\": namespaceObject.metadata.labels.team}}}",
        "Object{status: Object.status{message: 'one'}}",
    );
    let mutator = sandbox.read("examples/default-team/policy.yaml");
    diff(&mutator, "labels.team}}}", "labels.team.replace('x', 'y')}}}").exits(3).says("the edit of its mutations");
    let of_status =
        mutator.replace(team, status).replace("[pods], operations: [CREATE]", "[pods/status], operations: [UPDATE]");
    diff(&of_status, "'one'", "'two'").exits(1).says("/status/message");
    sandbox.local("init old.yaml").exits(0);
    sandbox.local("run --both --strict").exits(0).never_says("MISSED");
}
