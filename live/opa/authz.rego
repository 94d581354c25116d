# OPA answers admission reviews and nothing else. Its own API would show the token, and let anyone change the fence.
package system.authz

default allow := false

allow if {
	input.method == "POST"
	input.path == [""]
}
