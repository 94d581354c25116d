//! Manifests mean what they mean to kubectl, and bad input is named with its file, line and cause.

use fencecheck_manifest::{Source, read_objects};
use serde_json::Value;

use crate::support::*;

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";

#[test]
fn a_manifest_means_what_it_means_to_kubectl() {
    let scalars = "0644 0o17 0x1F 0b11 -012 089 1_000 +1 1.0 1.5 .5 1e3 1. 12:30 1.2.3 2001-12-14 yes No on OFF y n tRUE ~ null Null nan inf \
                   0x 1Gi 500m '0644' \"yes\" - + -.5 9223372036854775807 0.1e-2 _1 1e 00 0_8";
    let values: String = scalars.split(' ').filter(|it| *it != "-").map(|it| format!("  - {it}\n")).collect();
    let json = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "j"}, "data": {"a": "\/ \u00e9 \ud83d\ude00"}}"#;
    let block = format!("{HEAD}spec:\n  literal: |\n    one\n\n     two\n  folded: >-\n    one\n    two\n");
    let texts = [
        format!("{HEAD}spec:\n{values}"),
        format!(
            "{HEAD}spec: {{yes: 1, 0644: 2, 1.5: 3, 'no': 4, twice: 1, twice: 2, a: !!str 1, b: !!binary aGk=, c: !!int '1', d: }}"
        ),
        format!(
            "{HEAD}base: &base {{a: 1, b: 2}}\nmore: &more {{b: 3, c: 4}}\nspec:\n  - {{<<: *base, a: 5}}\n  - {{a: 5, <<: *base}}\n  - {{<<: [*base, *more]}}\n  - *more"
        ),
        format!("---\n# only a comment\n---\n{HEAD}---\n\n--- # again\n{HEAD}...\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {json}\n- {json}").replace(r"\/ \u00e9 \ud83d\ude00", "a"),
        "apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: a}}]".into(),
        format!("{HEAD}spec:\n  list: [\n  a, b,\n  ]\n  quoted: \"one\n  two\"\n  tab:\tvalue # comment"),
        block.replace('\n', "\r\n"),
        format!("\u{feff}{block}"),
        format!("{json}\n{json}").replace(": ", ":\t"),
        format!("{HEAD}spec:\n  last: |\n    no line break"),
    ];
    let utf16 = [0xFF, 0xFE].into_iter().chain(block.encode_utf16().flat_map(u16::to_le_bytes)).collect();
    let sandbox = Sandbox::new();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let printed = sandbox
            .write("m.yaml", &bytes)
            .run("kubectl patch --local -f m.yaml --type=merge -p {} -o json")
            .exits(0)
            .stdout;
        let theirs: Vec<Value> = serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect();
        let ours: Vec<Value> = read_objects(&Source::read(&sandbox.path("m.yaml"), "m.yaml").unwrap())
            .unwrap()
            .iter()
            .map(|it| it.json())
            .collect();
        assert_eq!(ours, theirs, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn input_beyond_the_limits_is_refused() {
    let sandbox = Sandbox::new();
    let laughs: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for (text, said) in [
        (format!("a0: &a0 x\n{laughs}").into_bytes(), "aliases expand beyond the limit"),
        ("[".repeat(100_000).into_bytes(), "limit"),
        (
            (0..200).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect::<String>().into_bytes(),
            "scenario.yaml:101: values are nested deeper",
        ),
        (vec![b' '; 65 << 20], "over the limit of 64 MiB"),
        (b"version: 1\nname: caf\xe9\n".to_vec(), "scenario.yaml:2: this line is not UTF-8"),
    ] {
        sandbox.write("scenario.yaml", text).run("fencecheck check").exits(2).says(said);
    }
}

#[test]
fn too_many_values_are_refused_within_2_gb_and_errors_are_capped() {
    let sandbox = Sandbox::new();
    let capped = |line: &str| {
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_estate")).parent().unwrap();
        sandbox.run(&format!("sh -c 'ulimit -v 2000000; exec {}/{line}'", folder.display()))
    };
    sandbox.write("app/estate.yaml", "estate: app");
    sandbox.write("scenario.yaml", "version: 1\nsteps: [{name: s, do: [{apply: app/big.yaml}]}]");
    sandbox.write("app/big.yaml", format!("{HEAD}spec: [{}]", "1,".repeat(30 << 20)));
    capped("estate plan -chdir=app").exits(1).says("big.yaml:4").says("values");
    capped("fencecheck check").exits(2).says("big.yaml:4").says("values");

    sandbox.write("app/big.yaml", "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {}\n".repeat(20_000));
    sandbox
        .write("scenario.yaml", format!("version: 1\nsteps:\n{}", "- {name: s, do: [{craete: a}]}\n".repeat(20_000)));
    for (ran, file) in [
        (capped("estate plan -chdir=app").exits(1), "big.yaml:"),
        (capped("fencecheck check").exits(2), "scenario.yaml:"),
    ] {
        assert_eq!(ran.says("19980 more").stderr.matches(file).count(), 20);
    }
}

#[test]
fn check_reports_every_error_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", policy("limits", "true")).write("empty.yaml", "# nothing\n");
    sandbox.write(
        "a/scenario.yaml",
        "version: 1
principal: {}
principals:
  bob: {serviceAccount: bob}
  eve: {user: eve, credential: tokn}
setup:
  - apply: ../missing.yaml
  - apply: ../empty.yaml
steps:
  - name: nothing to do
  - name: many faults
    as: bobb
    do:
      - craete: ../policy.yaml
      - {get: cm/a, delete: {object: cm/a}}
      - {run: [kubectl, apply], dryrun: true}
      - {run: [kubectl, apply], dryRun: true}
      - run: kubectl get pods
      - {get: settings, eventually: 1s}
      - {delete: {object: cm/a}, eventually: 1s}
",
    );
    sandbox.write(
        "aa/scenario.yaml",
        "version: 1
steps:
  - name: more faults
    as: bob
    do:
      - {delete: {object: cm/a}, expect: {refused: {}}}
      - {delete: {object: cm/a}, expect: {refused: {polcy: limits}}}
      - {delete: {object: cm/a}, expect: refused}
      - delete: {object: cm/a}
        expect:
      - {get: cm/a, expect: {refused: {policy: limits}}}
      - {get: cm/a, expect: {fields: {data.mode: open}}, expect: allowed}
      - {remove: ../policy.yaml}
      - {replay: never}
      - {id: admins, as: admin, get: cm/a}
      - {replay: admins}
      - {get: cm/a, expect: {absent: [/metadata/labels/example.com/team]}}
break: {after: nowhere, steps: []}
probe: {accept: [{route: add-owners, reason: ''}]}
principals: {bob: {user: bob}}
",
    );
    let uninstalled = "version: 1\nsetup: [{apply: ../policy.yaml}]\nsteps: [{name: s, do: [{delete: {object: cm/a}, expect: {refused: {policy: limit}}}]}]";
    sandbox.write("b/scenario.yaml", uninstalled).write("c/scenario.yaml", "version: 2\nsteps: []");
    let errors = ["a", "aa", "b c"].map(|folders| sandbox.run(&format!("fencecheck check {folders}")).exits(2).stderr);
    insta::assert_snapshot!(errors.concat());
    assert_eq!(sandbox.run("fencecheck run b --format json").exits(2).json()["errors"][0]["place"]["line"], 3);
    assert_eq!(sandbox.run("fencecheck run --format json --no-such-flag").exits(2).json()["version"], 1);
    sandbox.run("fencecheck run").exits(2).says("no scenario is selected");
}

#[test]
fn with_no_cluster_init_writes_a_scaffold_that_runs_at_once_and_whose_table_is_valid() {
    let sandbox = Sandbox::with(&["examples"]);
    sandbox.write("unbound.yaml", policy("unbound", "true").split("---").nth(1).unwrap());
    for (name, file) in [
        ("a", "examples/image-registries/policy.yaml"),
        ("b", "examples/replica-limits/policy.yaml"),
        ("c", "unbound.yaml"),
    ] {
        sandbox
            .run(&format!("fencecheck init {file} -o scenarios/{name}/scenario.yaml --bin-dir ."))
            .exits(0)
            .says("only a scaffold")
            .says("has no etcd");
    }
    sandbox.run("fencecheck init unbound.yaml -o scenarios/a/scenario.yaml").exits(2).says("exists");
    sandbox.local("run").exits(0).says("scenarios: 3 ok").says("never seen to refuse");
    for name in ["a", "b", "c"] {
        let file = format!("scenarios/{name}/scenario.yaml");
        let text = sandbox.read(&file);
        let (head, table) = text.split_at(text.find("  # - name").unwrap());
        sandbox.write(
            &file,
            head.to_owned() + &table.lines().map(|line| line.replacen("# ", "", 1) + "\n").collect::<String>(),
        );
    }
    assert_eq!(sandbox.run("fencecheck check").exits(0).stdout.matches("with 2 step(s)").count(), 3);
}
