use fencecheck_manifest::{Problems, Source, documents};
use serde_json::json;

use crate::*;

fn read(text: &str, kind: ActionKind) -> Result<Expectation, String> {
    let mut problems = Problems::default();
    let expectation = Expectation::read(&documents(&Source::new("expect", text)).unwrap()[0], kind, &mut problems);
    problems.or(Some(expectation)).map_err(|problems| problems.to_string())
}

fn policy(name: &str) -> Enforcer {
    Enforcer::Policy(name.into())
}

fn said(layer: Layer) -> Refusal {
    Refusal { layer, binding: "b".into(), message: "too\n  large".into() }
}

fn answers() -> Vec<(&'static str, Answer)> {
    let stopped = |layer| Answer { outcome: Outcome::Refused(said(layer)), ..Answer::default() };
    let failed = |failure| Answer { outcome: Outcome::Failed(failure), ..Answer::default() };
    let warned = |layer| Answer {
        warnings: vec![Warning { text: "too large".into(), policy: Some(said(layer)) }],
        ..Answer::default()
    };
    let audited = |layer| Answer { audits: vec![said(layer)], ..Answer::default() };
    let reached = |reach| Answer { reach: [("p".into(), reach)].into(), ..Answer::default() };
    let (denied, errored) = (Layer::Denied(policy("p")), Layer::Errored(policy("p")));
    vec![
        ("allowed", Answer::default()),
        ("denied", stopped(denied.clone())),
        ("other-policy", stopped(Layer::Denied(policy("q")))),
        ("webhook", stopped(Layer::Denied(Enforcer::Webhook("p".into())))),
        ("webhook-down", stopped(Layer::Errored(Enforcer::Webhook("p".into())))),
        ("errored", stopped(errored.clone())),
        ("misconfigured", stopped(Layer::Misconfigured(policy("p")))),
        ("rbac", stopped(Layer::Rbac)),
        ("schema", stopped(Layer::Schema)),
        ("plugin", stopped(Layer::Admission)),
        ("missing", stopped(Layer::NotFound)),
        ("bad-patch", failed(Failure::PatchNotApplied)),
        ("cel", failed(Failure::CelError)),
        ("at-read", failed(Failure::StoppedAtRead)),
        ("warned", warned(denied.clone())),
        ("warned-of-error", warned(errored.clone())),
        ("dropped", Answer { caveats: vec![Caveat::DroppedWarning(said(denied.clone()))], ..Answer::default() }),
        ("audited", audited(denied)),
        ("audited-error", audited(errored)),
        ("annotated", Answer { annotations: vec![("p/mode".into(), "open".into())], ..Answer::default() }),
        ("unmatched", reached(vec![Reach::Constraints(Part::Rules), Reach::Condition("c".into())])),
        ("matched-once", reached(vec![Reach::NoParams("b".into()), Reach::Passed])),
        ("condition-error", reached(vec![Reach::ConditionError])),
        (
            "object",
            Answer {
                body: json!({"spec": {"ports": [{"port": 80}, {"port": 443, "name": "tls"}]}}),
                ..Answer::default()
            },
        ),
    ]
}

#[test]
fn each_claim_holds_for_its_own_answers_and_no_other() {
    for (claim, holds_for) in [
        ("{refused: {policy: p}}", "denied"),
        ("{refused: {policy: p, binding: b, message: too large}}", "denied"),
        ("{refused: {policy: p, binding: other}}", ""),
        ("{refused: {policy: p, message: too small}}", ""),
        ("{refused: {webhook: p}}", "webhook"),
        ("{refused: {rbac: true}}", "rbac"),
        ("{refused: {schema: true}}", "schema"),
        ("{refused: {admission: true}}", "plugin"),
        ("notFound", "missing"),
        ("{errored: {policy: p}}", "errored"),
        ("{misconfigured: {policy: p}}", "misconfigured"),
        ("{warned: {policy: p}}", "warned"),
        ("{warned: {message: large}}", "warned warned-of-error"),
        ("{noWarnings: true}", "allowed audited audited-error annotated unmatched matched-once condition-error object"),
        ("{audited: {policy: p}}", "audited"),
        ("{auditAnnotation: {policy: p, key: mode, value: open}}", "annotated"),
        ("{auditAnnotation: {policy: p, key: mode, value: op}}", ""),
        ("{notMatched: {policy: p}}", "unmatched"),
        ("{fields: {/spec/ports/1/port: 443}}", "object"),
        ("{absent: [/spec/type]}", "object"),
        ("{contains: {/spec/ports: {port: 443}}}", "object"),
        ("{contains: {/spec/ports: {port: 80, name: tls}}}", ""),
    ] {
        let expectation = read(claim, ActionKind::Write).unwrap();
        let held: Vec<_> =
            answers().into_iter().filter(|(_, answer)| expectation.judge(answer).held).map(|(name, _)| name).collect();
        assert_eq!(held.join(" "), holds_for, "{claim}");
    }
}

#[test]
fn only_a_no_is_an_enforcer_at_work() {
    let at_work: Vec<_> = answers()
        .into_iter()
        .filter(|(_, it)| it.at_work().any(|it| *it == policy("p")))
        .map(|(name, _)| name)
        .collect();
    assert_eq!(at_work, ["denied", "warned", "audited"]);
}

#[test]
fn strict_judging_fails_on_a_caveat_that_no_claim_expects() {
    let stored =
        vec![Stored { verb: "create".into(), kind: "configmap".into(), namespace: "a".into(), name: "x".into() }];
    for (claim, caveat, holds) in [
        ("{refused: {rbac: true}}", Caveat::Landed(stored.clone()), false),
        ("{refused: {rbac: true}, landed: configmap/x}", Caveat::Landed(stored.clone()), true),
        ("{refused: {rbac: true}}", Caveat::Recorded(stored), true),
        (
            "{refused: {rbac: true}}",
            Caveat::FailedOpen { enforcer: crate::Enforcer::Webhook("w".into()), cause: String::new() },
            false,
        ),
    ] {
        let answer =
            Answer { outcome: Outcome::Refused(said(Layer::Rbac)), caveats: vec![caveat], ..Answer::default() };
        let expectation = read(claim, ActionKind::Program).unwrap();
        assert_eq!(
            (expectation.judge(&answer).held, expectation.judge_strictly(&answer).held),
            (true, holds),
            "{claim}"
        );
    }
}

#[test]
fn a_claim_that_its_action_cannot_meet_or_cannot_miss_is_an_error() {
    use ActionKind::*;
    for (kind, claim, said) in [
        (Get, "{refused: {policy: p}}", "admission never sees a read"),
        (Get, "{refused: {schema: true}}", "never refused by schema"),
        (List, "{notMatched: {policy: p}}", "admission never sees a read"),
        (Review, "notFound", "never not found"),
        (Review, "{noWarnings: true}", "no warnings"),
        (Write, "{exit: 0}", "only a program"),
        (Write, "{count: 1}", "goes with `list`"),
        (Write, "{refused: {rbac: true}, absent: [/a]}", "no object to look into"),
        (Write, "{refused: {rbac: true}, errored: {policy: p}}", "expects two"),
        (Write, "{refused: {rbac: true, binding: b}}", "`binding` goes with `policy`"),
        (Write, "{refused: {policy: p, message: }}", "has no value"),
        (Write, "{warned: {policy: p}, noWarnings: true}", "cannot both hold"),
        (Write, "{allowed: false}", "which layer"),
        (Connect, "{fields: {/a: 1}}", "no answer to look into"),
        (Program, "{refused: {rbac: true}, exit: 0}", "does not exit with 0"),
        (Program, "{output: ''}", "every output"),
        (File, "allowed", "no answer"),
    ] {
        let error = read(claim, kind).map(drop).expect_err(claim);
        assert!(error.contains(said), "{claim}: {error}");
    }
}
