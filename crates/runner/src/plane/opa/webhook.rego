# Gives one template the input that Gatekeeper would, and words the answer as Gatekeeper does.
package system

import rego.v1

# Gatekeeper empties the namespace of a request about a Namespace.
request := object.remove(input.request, ["namespace"]) if {
	input.request.kind.group == ""
	input.request.kind.kind == "Namespace"
} else := input.request

review := object.union(request, {"namespaceObject": object.get(data.namespaces, object.get(request, "namespace", ""), null)})

# No default: an undefined answer is an error, which must never read as no violation.
violations := found if {
	given := {"review": review, "parameters": data.constraint.parameters}
	found := data.template.violation with input as given
}

messages := sort([sprintf("[%s] %s", [data.constraint.name, violation.msg]) |
	# As JSON they have no type, so one with no `msg` is dropped and is no error.
	some violation in json.unmarshal(json.marshal(violations))
	is_string(violation.msg)
])

response["uid"] := input.request.uid

response["allowed"] := count([true | count(messages) > 0; "Deny" in data.constraint.actions]) == 0

response["status"] := {"code": 403, "reason": "Forbidden", "message": concat("\n", messages)} if {
	count(messages) > 0
	"Deny" in data.constraint.actions
}

response["warnings"] := [regex.replace(message, `[\x00-\x1f]+`, " ") | some message in messages] if "Warn" in data.constraint.actions

response["auditAnnotations"] := {data.constraint.auditKey: concat("\n", messages)} if {
	count(messages) > 0
	"Audit" in data.constraint.actions
}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response} if is_set(violations)
