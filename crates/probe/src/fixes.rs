//! The usual way to close each route.

pub(crate) fn usual_fix(route: &str) -> &'static str {
    match route {
        "init-container" => "Check every item with `all`, over `containers` and `initContainers` together.",
        "workload-template" => "Match `pods`, and exempt no controller.",
        "update-after-create" | "replace" | "merge-patch" | "json-patch" | "strategic-patch" | "server-side-apply" => {
            "Match both CREATE and UPDATE, and judge them alike."
        }
        "lookalike" => {
            "Compare whole names: end a prefix with `/`, begin a suffix with `.`, anchor a pattern, and list what is allowed."
        }
        "omit-field" => "Set `failurePolicy: Fail`, and read an optional field with `?` and `orValue`.",
        "opt-out" => "Honour that label or annotation only for callers whom the authorizer allows it.",
        "other-version" => "Use `matchPolicy: Equivalent`, or name every version.",
        "add-owner" | "move-owned" | "create-owned" => "Exempt an object only where it had its owner before the write.",
        "remove-label" | "change-label" => "Judge `oldObject` as well as `object`.",
        "create-unlabelled" | "create-relabelled" => "Select by namespace, or require the label with another policy.",
        "namespace-label" => {
            "Guard that label with a policy on namespaces, or take the right to change namespaces away."
        }
        "delete" | "delete-collection" => "Match DELETE.",
        "delete-namespace" => "Guard the namespace too, or take the right to delete it away.",
        "token" => "Guard token Secrets and Pods that use the ServiceAccount too.",
        _ => "Add that subresource to the policy's `resources`, or take it away in RBAC.",
    }
}
