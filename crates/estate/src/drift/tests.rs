use serde_json::json;

use super::*;

/// A manager, its subresource, and the fields of `spec` that it owns.
type Manager = (&'static str, &'static str, Value);

fn ours(fields: Value) -> Manager {
    ("estate", "", fields)
}

/// Each change as `path before after`, then each field that is left to another program.
fn drift(declared: Value, live: Value, managers: &[Manager], file_changed: bool) -> String {
    let entry = |(manager, subresource, fields): &Manager| {
        let operation = if *manager == "estate" { "Apply" } else { "Update" };
        json!({"manager": manager, "operation": operation, "subresource": subresource, "fieldsV1": {"f:spec": fields}})
    };
    let declared = json!({"metadata": {"annotations": {APPLIED_HASH: if file_changed { "new" } else { "old" }}}, "spec": declared});
    let metadata =
        json!({"annotations": {APPLIED_HASH: "old"}, "managedFields": managers.iter().map(entry).collect_vec()});
    let (drift, _) = Drift::between(&declared, &json!({"metadata": metadata, "spec": live}));
    let changes = drift.changes.iter().map(|it| format!("{} {} {}", it.path, json!(it.before), json!(it.after)));
    changes.chain(drift.ceded.iter().map(|(path, manager)| format!("{path} is {manager}'s"))).join("; ")
}

#[test]
fn who_changed_a_field_decides_whether_it_is_drift() {
    let replicas = || json!({"f:replicas": {}});
    for (manager, file_changed, expected) in [
        (ours(replicas()), false, ""),
        (ours(replicas()), true, "spec.replicas 5 2"),
        (("kubectl-edit", "", replicas()), false, "spec.replicas 5 2"),
        (("kubectl", "scale", replicas()), false, "spec.replicas 5 2"),
        (("operator", "", replicas()), false, "spec.replicas is operator's"),
        (("operator", "", replicas()), true, "spec.replicas 5 2"),
        (("hpa", "scale", replicas()), false, "spec.replicas is hpa's"),
        (("hpa", "scale", replicas()), true, "spec.replicas is hpa's"),
    ] {
        let found = drift(json!({"replicas": 2}), json!({"replicas": 5}), std::slice::from_ref(&manager), file_changed);
        assert_eq!(found, expected, "{manager:?} {file_changed}");
    }
}

#[test]
fn an_undeclared_field_is_drift_only_when_it_left_the_file_or_was_added_by_hand() {
    let (own, paused) = (ours(json!({"f:a": {}})), || json!({"f:paused": {}}));
    let both = ours(json!({"f:a": {}, "f:paused": {}}));
    let after_an_edit = drift(json!({"a": 1}), json!({"a": 1, "paused": true}), std::slice::from_ref(&both), true);
    assert_eq!(after_an_edit, "spec.paused true null");
    for (managers, expected) in [
        (vec![own.clone()], ""),
        // With the file unchanged, this is a default that a plain create made ours.
        (vec![both], ""),
        (vec![own.clone(), ("kubectl-patch", "", paused())], "spec.paused true null"),
        (vec![own.clone(), ("operator", "", paused())], ""),
        (vec![own, ("kubectl-patch", "", paused()), ("operator", "", paused())], ""),
    ] {
        assert_eq!(drift(json!({"a": 1}), json!({"a": 1, "paused": true}), &managers, false), expected, "{managers:?}");
    }
}

#[test]
fn what_the_server_normalises_is_no_drift() {
    let port = ours(json!({"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}}));
    let cpu = ours(json!({"f:limits": {"f:cpu": {}}}));
    for (declared, live, manager, expected) in [
        (json!({"ports": [{"port": 80}]}), json!({"ports": [{"port": 80, "protocol": "TCP"}]}), &port, ""),
        (json!({"limits": {"cpu": "1000m"}}), json!({"limits": {"cpu": "1"}}), &cpu, ""),
        (json!({"limits": {"cpu": "900m"}}), json!({"limits": {"cpu": "1"}}), &cpu, r#"spec.limits.cpu "1" "900m""#),
        (json!({"paused": false}), json!({}), &ours(json!({"f:paused": {}})), ""),
    ] {
        assert_eq!(drift(declared.clone(), live, std::slice::from_ref(manager), true), expected, "{declared}");
    }
}
