//! Grants, for each kind of holder.

use fencecheck_api::Object;
use serde_json::json;

use crate::support::*;

/// An error also exits with 1, and must not pass for a no.
#[track_caller]
fn can_use(server: &Server, arguments: &str) -> bool {
    let ran = server.run(&format!("estate can-use {arguments}"));
    assert!(matches!((ran.code, ran.stdout.as_str()), (0, "yes\n") | (1, "no\n")), "{}", ran.all());
    ran.code == 0
}

#[test]
fn each_kind_of_holder_is_granted_listed_handed_over_and_revoked() {
    let server = Server::new();
    let holds = |arguments: &str| can_use(&server, arguments);
    let odd_user = "'user:https://issuer.example/#a b%'";
    for holder in ["ci/deployer", "group:platform", odd_user] {
        assert!(!holds(&format!("app {holder}")));
        server.run(&format!("estate grant app {holder}")).exits(0);
        assert!(holds(&format!("app {holder}")) && !holds(&format!("net {holder}")));
    }
    assert!(holds("app --user member --member-of platform") && !holds("app --user platform"));
    assert!(holds("app --as system:serviceaccount:ci:deployer") && holds("anything"));

    server.apply(&(config_map("a", "labels: {tofu-estate: app}") + &config_map("b", "labels: {tofu-estate: unheld}")));
    let listed = server.run("estate list -json").exits(0).json();
    let holders = ["User https://issuer.example/#a b%", "Group platform", "ServiceAccount ci/deployer"];
    assert_eq!(
        listed["estates"],
        json!([{"name": "app", "objects": 1, "holders": holders}, {"name": "unheld", "objects": 1, "holders": []}])
    );
    assert_eq!(listed["wildcardHolders"], json!(["Group system:masters"]));

    server.run("estate handover app --from user:nobody --to user:next").exits(1).says("no grant");
    server.run(&format!("estate handover app --from {odd_user} --to user:next")).exits(0);
    assert!(holds("app user:next") && !holds(&format!("app {odd_user}")));

    server.kubectl("set subject clusterrolebinding/estate:app:ci:deployer --user=added");
    server.run("estate grant app ci/deployer").exits(0);
    assert!(server.kubectl("get clusterrolebinding/estate:app:ci:deployer -o yaml").contains("name: added"));

    // A binding that someone wrote by hand loses only the one subject.
    server.kubectl(
        "create clusterrolebinding by-hand --clusterrole=estate:app --serviceaccount=ci:deployer --user=other",
    );
    server.run("estate revoke app ci/deployer").exits(0);
    assert!(!holds("app ci/deployer") && holds("app user:other"));
    server.kubectl("create clusterrolebinding powerful --clusterrole=cluster-admin --user=next");
    server
        .run("estate revoke app user:next")
        .exits(1)
        .says("still holds estate app, through the ClusterRoleBinding powerful");

    server.feed("kubectl apply -f -", &server.run("estate grant net ci/deployer --print").stdout).exits(0);
    wait_until("the printed grant", || holds("net ci/deployer"));
    server.feed("kubectl delete -f -", &server.run("estate revoke net ci/deployer --print").stdout).exits(0);
    wait_until("the printed revocation", || !holds("net ci/deployer"));
}

#[test]
fn a_mistyped_holder_does_not_pass_in_silence() {
    let server = Server::new();
    server.kubectl("create serviceaccount deployer");
    server.run("estate grant app default/deployer").exits(0).never_says("does not exist");
    server.run("estate grant app default/deplyer").exits(0).says("ServiceAccount default/deplyer does not exist");
    server.run("estate revoke app default/depoyer").exits(1).says("no grant of estate app");
    server.run("estate revoke ap default/deployer").exits(1).says("no grant of estate ap");
}

#[test]
fn a_printed_grant_is_the_template_as_sed_fills_it_in() {
    let sandbox = Sandbox::with(&["live"]);
    let as_json =
        |yaml: String| sandbox.feed("kubectl patch --local -f - --type=merge -p {} -o json", &yaml).exits(0).stdout;
    let by_sed = sandbox
        .run("sed -e s/ESTATE/0123/g -e s/NAMESPACE/no/g -e s/ACCOUNT/y/g live/kubernetes/estate-grant.yaml")
        .stdout;
    assert_eq!(as_json(sandbox.run("estate grant 0123 no/y --print").exits(0).stdout), as_json(by_sed));
    sandbox
        .run("estate handover app --from a/b --to user:c --print")
        .exits(0)
        .says("remove the ClusterRoleBinding \"estate:app:a:b\"")
        .says("name: c");
    sandbox.run("estate grant app --print").exits(1).says("required arguments");
    sandbox.run("estate grant app groups:platform --print").exits(1).says("group:NAME");
}

#[test]
fn a_workspaces_account_is_handed_over_and_revoked_under_both_names() {
    let server = Server::new();
    let holds = |arguments: &str| can_use(&server, &format!("app ci/deployer {arguments}"));
    server.run("estate grant app ci/deployer --home-cluster blue").exits(0);
    assert!(holds("--home-cluster blue") && holds("") && !holds("--home-cluster green"));
    server
        .run("estate handover app --from ci/deployer --from-home-cluster blue --to ci/deployer --to-home-cluster green")
        .exits(0);
    assert!(!holds("--home-cluster blue") && holds("--home-cluster green"));
    server.run("estate grant app ci/deployer --home-cluster green --qualified-only").exits(0);
    wait_until("the plain name to go", || !holds(""));

    server.run("estate grant app ci/deployer").exits(0);
    server
        .run("estate revoke app ci/deployer --home-cluster green")
        .exits(1)
        .says("ServiceAccount ci/deployer still holds");
}

#[test]
fn kcp_names_and_static_tokens_are_bound_under_their_derived_names() {
    let sandbox = Sandbox::new();
    let subjects = |ran: Ran| {
        let objects =
            fencecheck_manifest::read_objects(&fencecheck_manifest::Source::new("printed", ran.stdout)).unwrap();
        objects[1].json().list("/subjects").iter().map(|it| it.text("/name").to_owned()).collect::<Vec<_>>()
    };
    let grant = "estate grant app ci/deployer --print --home-cluster blue";
    assert_eq!(
        subjects(sandbox.run(grant).says("also matches a local")),
        ["system:kcp:serviceaccount:blue:ci:deployer", "deployer"]
    );
    assert_eq!(
        subjects(sandbox.run(&format!("{grant} --qualified-only")).never_says("Note")),
        ["system:kcp:serviceaccount:blue:ci:deployer"]
    );
    sandbox.run(&format!("{grant}:green")).exits(1).says("no colon");
    assert_eq!(
        subjects(sandbox.feed("estate grant app --token-stdin --print", "dev-token\r\n").never_says("dev-token")),
        ["railgrid:static:47b9dce0e91570a1"]
    );
}
