# The rest of OPA's API would show the inventory to anyone on this machine.
package system.authz

import rego.v1

default allow := false

allow if {
	input.method == "POST"
	input.path == [""]
}
