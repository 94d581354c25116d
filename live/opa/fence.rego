# The fence, as a validating webhook that OPA serves. webhook.yaml has the label selector and the exemptions.
#
# It asks the API server who holds an estate, so it needs a kubeconfig with a token, loaded as data.kubeconfig:
#
#   opa run --server --authorization=basic --tls-cert-file=tls.crt --tls-private-key-file=tls.key \
#     fence.rego authz.rego kubeconfig:kubeconfig.json
package system

request := input.request

# With no answer from the authorizer there is no answer here, and the webhook fails closed.
main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response} if {
	every estate in needed {
		is_boolean(held[estate])
	}
}

response := {"uid": request.uid, "allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": refusal}} if {
	refusal
} else := {"uid": request.uid, "allowed": true}

# Subresources are left to RBAC, unless the write changes the labels or the owners.
judged if object.get(request, "subResource", "") in {"", "binding"}

judged if {
	request.oldObject != null
	some key in ["labels", "ownerReferences"]
	object.get(request.object.metadata, key, null) != object.get(request.oldObject.metadata, key, null)
}

# Each side of the write is judged alone. An owner exempts only the side that has it.
estate_of(side) := side.metadata.labels["tofu-estate"] if {
	judged
	count(object.get(side.metadata, "ownerReferences", [])) == 0
}

before := estate_of(request.oldObject)

after := estate_of(request.object)

needed contains before

needed contains after

refusal := lacks(before, "which the object is in") if {
	held[before] == false
} else := lacks(after, "which the object would enter") if {
	held[after] == false
} else := "A Binding may not carry the tofu-estate label, because it could move the Pod out of its estate." if {
	request.kind == {"group": "", "version": "v1", "kind": "Binding"}
}

lacks(estate, side) := sprintf(
	"%s does not hold estate %s, %s. A cluster admin can grant it with estate-grant.yaml, or with: estate grant %s HOLDER",
	[request.userInfo.username, estate, side, estate],
)

held[estate] := review.body.status.allowed if {
	some estate in needed
	cluster := data.kubeconfig.clusters[0].cluster
	review := http.send({
		"method": "POST",
		"url": concat("", [cluster.server, "/apis/authorization.k8s.io/v1/subjectaccessreviews"]),
		"tls_ca_cert": base64.decode(cluster["certificate-authority-data"]),
		"headers": {
			"Authorization": concat(" ", ["Bearer", data.kubeconfig.users[0].user.token]),
			"Content-Type": "application/json",
		},
		"body": {"spec": object.union(object.filter(request.userInfo, ["uid", "groups", "extra"]), {
			"user": request.userInfo.username,
			"resourceAttributes": {"group": "choudoufu.intentius.io", "resource": "estates", "name": estate, "verb": "use"},
		})},
	})
}
