# opa.sh PORT CERTIFICATE_FOLDER KUBECONFIG: serves the fence on loopback.
exec opa run --server --skip-version-check --log-level=error --authorization=basic --addr="127.0.0.1:$1" \
  --tls-cert-file="$2/tls.crt" --tls-private-key-file="$2/tls.key" \
  ../../live/opa/fence.rego ../../live/opa/authz.rego "kubeconfig:$3"
