# Requests a token for Alice as the caller, and writes with that token alone. It never appears in an argument list.
set -eu
token=$(kubectl create token alice -n accounts)
cluster=$(kubectl config view --minify --flatten -o 'jsonpath={.clusters[0].cluster}')
umask 077
cat > "$TMPDIR/alice.kubeconfig" <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "alice",
 "clusters": [{"name": "cluster", "cluster": $cluster}],
 "users": [{"name": "alice", "user": {"token": "$token"}}],
 "contexts": [{"name": "alice", "context": {"cluster": "cluster", "user": "alice"}}]}
END
KUBECONFIG=$TMPDIR/alice.kubeconfig kubectl patch configmap settings -n shop -p '{"data": {"mode": "taken"}}'
