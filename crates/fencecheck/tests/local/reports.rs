//! Each report tells the same story, and users' text stays text in it.

use fencecheck_api::Object;

use crate::support::*;

#[test]
fn a_failure_is_in_every_report_and_its_command_repeats_it() {
    let server = Server::new();
    server.write("policy.yaml", policy("keep", "object.data.key == 'value'")).write("a.yaml", config_map("a", ""));
    server.write(
        "scenario.yaml",
        "version: 1
claim: <script>alert(1)</script> & ]]>
principals: {dev: {user: \"it's me\", groups: ['system:masters']}}
setup: [{apply: policy.yaml}]
steps:
  - name: \"first\\nok 2 \\e[31m<b>100%\"
    as: dev
    do:
      - create: a.yaml
        set: {/data/key: \"$(it's) odd\"}
  - {name: second, do: [{get: ns/default}]}
",
    );
    let run = |more: &str, name: &str, value: &str| {
        Ran::of(server.command(&format!("fencecheck run --cluster local {more}")).env(name, value).spawn().unwrap())
            .exits(1)
    };
    let ran = run("--junit out/r.xml --html out/r.html", "GITHUB_ACTIONS", "true").never_says("\u{1b}");
    assert_eq!(ran.verdicts(), ["FAIL", "skip"]);
    ran.says("::error file=scenario.yaml,line=9,title=").says("100%25::scenario.yaml:9%0A");

    let (xml, html) = (server.read("out/r.xml"), server.read("out/r.html"));
    assert!(
        xml.contains(r#"tests="2""#)
            && xml.contains(r#"failures="1""#)
            && xml.contains("<skipped")
            && xml.contains("&lt;b&gt;"),
        "{xml}"
    );
    assert!(!html.contains("<script>") && html.contains("alert(1)") && html.contains("1.34.3"));

    let report = run("--format json", "CLICOLOR_FORCE", "1").json();
    let scenario = &report["scenarios"][0];
    assert_eq!(
        (scenario.text("/verdict"), scenario.text("/cluster/kind"), scenario.text("/cluster/version")),
        ("failed", "local", "1.34.3")
    );
    assert_eq!((scenario.text("/steps/0/verdict"), scenario.text("/steps/1/verdict")), ("failed", "skipped"));
    assert!(html.contains(scenario.text("/policies/0/sha256")) && scenario.text("/policies/0/sha256").len() == 64);

    let tools = tool(fencecheck_cluster::Program::Kubectl).with_file_name("");
    server
        .write("repeat.sh", format!("PATH={}\n{}", tools.display(), scenario.text("/steps/0/actions/0/command")))
        .run("sh repeat.sh")
        .exits(0);
    assert_eq!(server.get("cm/a")["data"]["key"], "$(it's) odd");
    run("", "CLICOLOR_FORCE", "1").says("\u{1b}[31mFAIL");
}

#[test]
fn list_completions_and_version_need_no_cluster() {
    let sandbox = Sandbox::new();
    insta::assert_snapshot!(sandbox.run("fencecheck list").exits(0).stdout);
    for program in ["fencecheck", "estate"] {
        sandbox.run(&format!("{program} --version")).exits(0).says(&format!("{program} 0."));
        sandbox.write("script", sandbox.run(&format!("{program} completions bash")).exits(0).stdout);
        sandbox.run(&format!("bash -c '. ./script && complete -p {program}'")).exits(0);
    }
    sandbox.assert_clean();
}
