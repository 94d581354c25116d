//! The usual way to close each route.

/// In a sentence.
pub fn usual_fix(route: &str) -> &'static str {
    match route {
        "init-container" => "Check every item with `all`, over `containers` and `initContainers` together.",
        "workload-template" => "Match `pods`, and exempt no controller.",
        "update-after-create" => "Match both CREATE and UPDATE, and judge them alike.",
        "replace" | "merge-patch" | "json-patch" | "strategic-patch" | "server-side-apply" => {
            "Match CREATE and UPDATE of the object itself, and judge every way to write it alike."
        }
        "lookalike" => {
            "Compare whole names: end a prefix with `/`, begin a suffix with `.`, anchor a pattern, and list what is allowed."
        }
        "path-spelling" => {
            "List the paths that are allowed, or compare the path's parts and refuse the folders above it too."
        }
        "image-spelling" => "List the registries that are allowed, and require a tag or a digest after the last `/`.",
        "letter-case" => "Compare after `lowerAscii()` or `upperAscii()`.",
        "wildcard" => "Refuse the wildcard wherever a value that it includes is refused.",
        "empty-list" => "Require `size(list) > 0`, since `all` is true of an empty list.",
        "sibling-field" => "Judge that field in the same way.",
        "sibling-kind" => "Add that kind to the policy's `resources`.",
        "omit-field" => "Set `failurePolicy: Fail`, and read an optional field with `?` and `orValue`.",
        "opt-out" => "Honour that label or annotation only for callers whom the authorizer allows it.",
        "other-version" => "Use `matchPolicy: Equivalent`, or name every version.",
        "add-owner" | "move-owned" => "Match UPDATE, and refuse one that gives such an object an owner.",
        "create-owned" => "Exempt the controllers by name, and not the objects that have an owner.",
        "remove-label" | "change-label" => "Match UPDATE, and judge `oldObject` as well as `object`.",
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
