use fencecheck_api::{PatchType, Resource, Response};
use serde_json::json;

use crate::*;

const DENIED: &str = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: ";
const AUTHORED: &str = "failed to configure policy: ask the platform team";

fn outcome(code: u16, message: &str) -> String {
    let policy = json!({
        "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "p"},
        "spec": {"validations": [{"expression": "false", "message": AUTHORED}]},
    });
    let mut installed = Installed::declared_in([policy]);
    installed.rule_messages.insert("stop evaluating rule: 7".into());
    let request = Resource::pods().patch("a", "x", PatchType::Json, json!([]));
    let response =
        Response { code, body: json!({"message": message.replace("DENIED", DENIED)}), ..Response::default() };
    match Reader(&installed).outcome(&request, &response) {
        Outcome::Refused(refusal) => format!("{:?}", refusal.layer).replace('"', ""),
        Outcome::Failed(failure) => format!("{failure:?}"),
        Outcome::Allowed => "Allowed".into(),
    }
}

#[test]
fn each_layer_is_told_by_its_words() {
    for (code, message, layer) in [
        (200, "", "Allowed"),
        (422, r#"pods "x" is forbidden: DENIEDno"#, "Denied(Policy(p))"),
        (422, r#"The pods "x" is invalid: : DENIEDno"#, "Denied(Policy(p))"),
        (422, "DENIEDexpression 'a &&\n b' resulted in error: no such key: a", "Errored(Policy(p))"),
        (422, "DENIED[expression 'a' resulted in error: x, expression 'b' resulted in error: y]", "Errored(Policy(p))"),
        (
            422,
            "DENIEDfailed messageExpression: validation failed due to running out of cost budget",
            "Errored(Policy(p))",
        ),
        (422, "DENIEDvalueExpression '1' resulted in unsupported return type: int", "Errored(Policy(p))"),
        (422, "DENIEDfailed to configure binding: no params found", "Misconfigured(Policy(p))"),
        (403, "policy 'm' with binding 'b' denied request: error applying patch: x", "Errored(Policy(m))"),
        (400, r#"admission webhook "w" denied the request without explanation"#, "Denied(Webhook(w))"),
        (500, r#"Internal error occurred: failed calling webhook "w": refused"#, "Errored(Webhook(w))"),
        (403, r#"pods "x" is forbidden: expression 'a' resulted in error: no such key: a"#, "CelError"),
        (
            422,
            r#"Cap "x" is invalid: spec: Invalid value: "object": no such key: a evaluating rule: self.a"#,
            "CelError",
        ),
        (403, r#"pods "x" is forbidden: User "bob" cannot patch resource "pods" in API group """#, "Rbac"),
        (403, r#"pods "x" is forbidden: violates PodSecurity "restricted:latest": x"#, "PodSecurity"),
        (403, r#"pods "x" is forbidden: exceeded quota: q"#, "Quota"),
        (403, r#"pods "x" is forbidden: maximum cpu usage per Container is 1"#, "Admission"),
        (422, r#"Pod "x" is invalid: spec.containers: Required value"#, "Schema"),
        (422, "the server rejected our request due to an error in our request", "PatchNotApplied"),
        (400, "cannot restore slice from map", "PatchNotApplied"),
        (404, r#"pods "x" not found"#, "NotFound"),
        (409, r#"pods "x" already exists"#, "Conflict"),
        (405, "the server does not allow this method", "Status(405)"),
    ] {
        assert_eq!(outcome(code, message), layer, "{message}");
    }
}

#[test]
fn an_authors_words_are_never_taken_for_the_servers() {
    for (code, message, layer) in [
        (422, format!("DENIED{AUTHORED}").as_str(), "Denied(Policy(p))"),
        (422, "DENIEDfailed to configure TLS: set mode to closed", "Denied(Policy(p))"),
        (422, r#"DENIEDUser "bob" cannot patch resource "pods""#, "Denied(Policy(p))"),
        (400, r#"admission webhook "w" denied the request: DENIEDno"#, "Denied(Webhook(w))"),
        (500, r#"Internal error occurred: failed calling webhook "w": DENIEDno"#, "Errored(Webhook(w))"),
        (422, r#"Pod "x" is invalid: metadata.labels: Invalid value: "DENIEDno""#, "Schema"),
        (422, r#"Cap "x" is invalid: spec: Invalid value: "object": stop evaluating rule: 7"#, "Schema"),
    ] {
        assert_eq!(outcome(code, message), layer, "{message}");
    }
}
