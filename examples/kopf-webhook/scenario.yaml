version: 1
claim: A kopf webhook gives each ConfigMap an owner, keeps passwords out, and fails closed. This needs Python 3 with pip.

principals:
  guard: { serviceAccount: guard-system/guard, credential: token }

x-shorthands:
  - &settings { apiVersion: v1, kind: ConfigMap, metadata: { name: settings }, data: { mode: closed } }

setup:
  - { run: [sh, kopf.sh, --version], timeout: 5m }
  - start:
      name: guard
      run: [sh, kopf.sh, run, --standalone, --all-namespaces, guard.py]
      env: { PORT: "${port}", CERT: "${cert}", KEY: "${key}" }
      serves: guard-system/guard:443
      as: guard
  - apply: webhooks.yaml

steps:
  - name: A ConfigMap gets an owner, unless it has one
    do:
      - create: *settings
        cases:
          - expect:
              mutated: { webhook: owner.guard.example.com }
              fields: { /metadata/annotations/owner: fencecheck-admin }
              idempotent: true
          - { set: { /metadata/annotations/owner: shop }, expect: { notMutated: { webhook: owner.guard.example.com } } }

  - name: A password is refused, and debugging gets a warning
    do:
      - create: *settings
        cases:
          - { set: { /data/password: any }, expect: { refused: { webhook: passwords.guard.example.com, message: in a Secret } } }
          - { set: { /data/debug: "on" }, expect: { warned: { webhook: passwords.guard.example.com, message: debug is on } } }

  - name: With the process gone, the owner is skipped and the check fails closed
    do:
      - stop: guard
      - create: *settings
        expect: { errored: { webhook: passwords.guard.example.com }, failedOpen: { webhook: owner.guard.example.com } }
