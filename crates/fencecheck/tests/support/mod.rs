//! Runs the real programs in a folder of their own.
#![allow(dead_code, reason = "each tier of tests uses a part")]

mod webhook;

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use fencecheck_cluster::{Cluster, DEFAULT_VERSION, Program, Provider, ServerSpec, Tools};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
#[allow(unused_imports, reason = "each tier of tests uses a part")]
pub use webhook::serve_webhook;

pub const CLAIM: &str = "k8s-the-label-is-the-boundary";
pub const FENCE: &str = "live/kubernetes/estate-boundary.yaml";
/// Never ends. It creates the file that READY names only once `tail` has written, as tests count that process.
pub const ENDLESS: &str = r#"
version: 1
steps: [{name: waits, do: [{run: [sh, -c, 'tail -f "$KUBECONFIG" | (read -r line; touch "$READY"; cat >/dev/null)']}]}]
"#;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The README's block after `<!-- NAME -->` holds this output. `just docs` writes it again.
pub fn assert_shown_in_readme(name: &str, output: &str) {
    static EDITING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let (path, opening, _alone) =
        (repository().join("README.md"), format!("<!-- {name} -->\n```text\n"), EDITING.lock());
    let text = fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(&opening).unwrap();
    let (shown, after) = rest.split_once("\n```").unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, format!("{before}{opening}{}\n```{after}", output.trim_end())).unwrap();
    }
    assert_eq!(shown, output.trim_end(), "README.md is out of date; run `just docs`");
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub fn tool(program: Program) -> PathBuf {
    block_on(Tools::new(None).unwrap().get(program)).unwrap()
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(180), "waited too long for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(id: u32, signal: Signal) {
    kill_process(Pid::from_raw(id as i32).unwrap(), signal).unwrap();
}

/// The id and arguments of each live process that mentions a folder.
pub fn processes_mentioning(folder: &Path) -> Vec<(u32, String)> {
    let read = |entry: fs::DirEntry| {
        Some((entry.file_name().to_str()?.parse().ok()?, fs::read_to_string(entry.path().join("cmdline")).ok()?))
    };
    let all = fs::read_dir("/proc").unwrap().flatten().filter_map(read);
    all.filter(|(_, arguments)| arguments.contains(folder.to_str().unwrap())).collect()
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "no {text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "{text:?} in:\n{}", self.all());
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.all()))
    }

    /// The first word of each verdict line.
    pub fn verdicts(&self) -> Vec<&str> {
        let words = self.stdout.lines().filter_map(|line| line.split(' ').next());
        words.filter(|word| ["ok", "FAIL", "ERROR", "skip", "caught", "MISSED"].contains(word)).collect()
    }
}

/// A command under `--watch`.
pub struct Watch {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Watch {
    pub fn next_run(&mut self) -> Ran {
        let mut stdout = String::new();
        loop {
            match self.lines.next().expect("waited too long for a run").unwrap() {
                line if line.starts_with("watching") => return Ran { code: 0, stdout, stderr: String::new() },
                line => stdout += &(line + "\n"),
            }
        }
    }

    pub fn stop(mut self) {
        signal(self.child.id(), Signal::INT);
        assert_eq!(self.child.wait().unwrap().code(), Some(130));
    }
}

/// A working folder, and a temporary folder that must be empty at the end.
pub struct Sandbox {
    folder: TempDir,
    pub temporary: TempDir,
    pub env: Vec<(&'static str, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        let mut sandbox = Self { folder: TempDir::new().unwrap(), temporary: TempDir::new().unwrap(), env: Vec::new() };
        sandbox.env = vec![
            ("KUBECONFIG", sandbox.shown("kubeconfig")),
            ("READY", sandbox.shown("ready")),
            ("KUBECACHEDIR", sandbox.shown(".cache")),
        ];
        sandbox
    }

    /// With copies of these folders of the repository.
    pub fn with(folders: &[&str]) -> Self {
        let sandbox = Self::new();
        for folder in folders {
            duct::cmd!("cp", "-R", repository().join(folder), sandbox.path("")).run().unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn shown(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = self.read(name);
        assert!(text.contains(old), "no {old:?} in {name}");
        self.write(name, text.replace(old, new))
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(match words[0].as_str() {
            "fencecheck" => env!("CARGO_BIN_EXE_fencecheck").into(),
            "estate" => env!("CARGO_BIN_EXE_estate").into(),
            "kubectl" => tool(Program::Kubectl),
            "helm" => tool(Program::Helm),
            other => other.into(),
        });
        command.args(&words[1..]).current_dir(self.folder.path());
        for name in [
            "GITHUB_ACTIONS",
            "GITHUB_STEP_SUMMARY",
            "GITHUB_WORKSPACE",
            "NO_COLOR",
            "CLICOLOR_FORCE",
            "FENCECHECK_BIN_DIR",
            "RUST_LOG",
        ] {
            command.env_remove(name);
        }
        command.env("TMPDIR", self.temporary.path()).envs(self.env.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(self.start(line))
    }

    pub fn feed(&self, line: &str, input: &str) -> Ran {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        std::io::Write::write_all(&mut child.stdin.take().unwrap(), input.as_bytes()).unwrap();
        Ran::of(child)
    }

    /// A fencecheck command on the local cluster, which must leave nothing behind.
    pub fn local(&self, arguments: &str) -> Ran {
        let ran = self.run(&format!("fencecheck {arguments} --cluster local"));
        self.assert_clean();
        ran
    }

    pub fn start_endless(&self, arguments: &str) -> Child {
        let child = self.write("scenario.yaml", ENDLESS).start(&format!("fencecheck run {arguments}"));
        wait_until("the scenario to be under way", || self.path("ready").exists());
        self.remove("ready");
        child
    }

    pub fn watch(&self, arguments: &str) -> Watch {
        let program = env!("CARGO_BIN_EXE_fencecheck");
        let mut child = self.start(&format!(
            "sh -c 'exec timeout --preserve-status 180 {program} {arguments} --watch --cluster local 2>&1'"
        ));
        Watch { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub fn processes(&self) -> Vec<(u32, String)> {
        processes_mentioning(self.temporary.path())
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        wait_until("the run's processes to end", || self.processes().is_empty());
        let left: Vec<_> = fs::read_dir(self.temporary.path()).unwrap().collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

/// A sandbox whose KUBECONFIG is the admin's on a local cluster, with the context `fencecheck`.
pub struct Server {
    sandbox: Sandbox,
    cluster: Cluster,
}

impl Server {
    pub fn new() -> Self {
        Self::start(Sandbox::with(&["live"]), DEFAULT_VERSION, &ServerSpec::default())
    }

    pub fn start(sandbox: Sandbox, minor: &'static str, spec: &ServerSpec) -> Self {
        let cluster = block_on(Cluster::start(&Provider::Local(minor), &Tools::new(None).unwrap(), spec)).unwrap();
        cluster.kubeconfig.write(&sandbox.path("kubeconfig")).unwrap();
        Self { sandbox, cluster }
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.run(&format!("kubectl {arguments}")).exits(0).stdout
    }

    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).unwrap()
    }

    pub fn has(&self, what: &str) -> bool {
        !self.kubectl(&format!("get {what} --ignore-not-found -o name")).is_empty()
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.feed("kubectl apply -f -", manifests).exits(0);
    }

    pub fn set(&mut self, name: &'static str, value: String) {
        self.sandbox.env.push((name, value));
    }

    /// Every write so far, one to a line.
    pub fn audit_log(&self) -> String {
        fs::read_to_string(self.cluster.audit_log_path()).unwrap()
    }

    /// The private key of the authority that the server trusts.
    pub fn authority_key(&self) -> String {
        fs::read_to_string(self.cluster.audit_log_path().with_file_name("ca.key")).unwrap()
    }

    pub fn install_fence(&self) {
        self.kubectl(&format!("apply -f {FENCE}"));
        self.kubectl("create rolebinding canary --clusterrole=edit --user=canary");
        let canary = "{apiVersion: v1, kind: ConfigMap, metadata: {name: canary, labels: {tofu-estate: canary}}}";
        let is_refused = || {
            self.feed("kubectl create --dry-run=server --as canary -f -", &format!("---\n{canary}"))
                .stderr
                .contains("estate-boundary")
        };
        wait_until("the fence to take force", is_refused);
    }
}

impl std::ops::Deref for Server {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub fn config_map(name: &str, more_metadata: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, {more_metadata}}}\ndata: {{key: value}}\n")
}

/// A policy on ConfigMaps, with its binding.
pub fn policy(name: &str, expression: &str) -> String {
    format!(
        "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy\nmetadata: {{name: {name}}}\nspec:\n  \
         matchConstraints:\n    resourceRules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE, DELETE]}}]\n  \
         validations:\n    - expression: >-\n        {expression}\n---\napiVersion: admissionregistration.k8s.io/v1\n\
         kind: ValidatingAdmissionPolicyBinding\nmetadata: {{name: {name}}}\nspec: {{policyName: {name}, validationActions: [Deny]}}\n"
    )
}

/// A [`policy`] for some operations on another kind.
pub fn policy_on(name: &str, kind: &str, operations: &str, expression: &str) -> String {
    policy(name, expression).replace("configmaps", kind).replace("CREATE, UPDATE, DELETE", operations)
}
