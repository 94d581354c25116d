set positional-arguments

# List the recipes
default:
    @just --list

# Run one scenario. BREAK=1 runs its negative control, and CLUSTER=kind|local chooses where
smoke name *flags:
    @cargo run --quiet --locked -- run "$@" --cluster "${CLUSTER:-auto}" {{ if env("BREAK", "0") =~ '^(0|)$' { "" } else { "--break" } }}

# Run the tests that need only Rust
test:
    cargo test --locked

# Run the tests that need kind and Docker
test-kind:
    cargo test --locked --test kind -- --test-threads 1

# Run the test that needs Chromium
test-browser:
    cargo test --locked --test browser

# Check formatting and lints
lint:
    ci/lint

# Run every shipped scenario, its negative control, the mutants, the probes and the fence's review. Flags go to fencecheck
gate *flags:
    ci/gate "$@"

# Run the shipped scenarios on these Kubernetes versions, by default every pinned one
versions list="1.30,1.31,1.32,1.33,1.34":
    ci/versions "$1"

# Repeat the twelve steps and a shuffled suite with every core busy
soak:
    ci/soak

# Build the archive that a release publishes, into target/dist
dist:
    ci/dist

# Install from the archive, from Git and from the packaged crates, and run each outside the checkout
test-install:
    ci/install-check

# Measure against the targets. Parts: scenario, opa, kind, cases, suite, editing, estate, hardening, mutate, explorer, review, impact. Or: first-run, others FOLDER, engines FOLDER...
bench *parts:
    cargo build --release --locked
    target/release/fencecheck-bench "$@"

# Write the list of exempt controllers into the files under live/
generate:
    ci/generate

# Write the generated pages under docs/ and the table of built-in kinds again
docs:
    UPDATE_DOCS=1 cargo test --locked --test local -- generated_pages the_readme built_in_kinds
