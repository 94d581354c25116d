//! However a run ends, it leaves nothing behind.

use fencecheck_cluster::{Cluster, DEFAULT_VERSION, Program, Provider, ServerSpec, Tools};
use rustix::process::Signal;

use crate::support::*;

const QUICK: &str = "version: 1\nprincipals: {dev: {user: dev}}\nsteps: [{name: s, do: [{get: ns/default}]}]";

#[test]
fn ctrl_c_and_sigterm_leave_no_process_and_no_folder() {
    for (sent, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = Sandbox::new();
        let child = sandbox.start_endless("--cluster local --format json");
        let running = sandbox.processes();
        signal(child.id(), sent);
        assert!(running.len() >= 4, "three servers and the scenario's program: {running:?}");
        assert_eq!(Ran::of(child).exits(code).json()["errors"][0]["message"], "interrupted");
        sandbox.assert_clean();
    }
}

#[test]
fn sigkill_leaves_no_process_and_clean_removes_only_its_folder() {
    let sandbox = Sandbox::new();
    let (killed, alive) = (sandbox.start_endless("--cluster local"), sandbox.start_endless("--cluster local"));
    let both = sandbox.processes().len();
    signal(killed.id(), Signal::KILL);
    Ran::of(killed);
    wait_until("the killed run's processes to end", || sandbox.processes().len() <= both / 2);

    let lookalike = sandbox.temporary.path().join("fencecheck-notes");
    std::fs::create_dir(&lookalike).unwrap();
    let folders = || std::fs::read_dir(sandbox.temporary.path()).unwrap().count();
    assert_eq!(sandbox.run("fencecheck clean --list").exits(0).stdout.lines().count(), 1);
    assert_eq!(folders(), 3);
    sandbox.run("fencecheck clean").exits(0).says("removed the files of a killed run");
    assert_eq!(folders(), 2);

    std::fs::remove_dir(lookalike).unwrap();
    signal(alive.id(), Signal::TERM);
    Ran::of(alive).exits(143);
    sandbox.assert_clean();
}

#[test]
fn a_panic_leaves_no_process_and_no_folder() {
    let panicked = std::thread::spawn(|| {
        let cluster = block_on(Cluster::start(
            &Provider::Local(DEFAULT_VERSION),
            &Tools::new(None).unwrap(),
            &ServerSpec::default(),
        ))
        .unwrap();
        std::panic::panic_any(cluster.folder.path().to_owned());
    });
    let folder = panicked.join().unwrap_err().downcast::<std::path::PathBuf>().unwrap();
    assert!(!folder.exists());
    assert!(processes_mentioning(&folder).is_empty());
}

#[test]
fn the_servers_listen_only_on_loopback_and_only_the_api_server_on_tcp() {
    let sandbox = Sandbox::new();
    let child = sandbox.start_endless("--cluster local");
    let tables =
        ["tcp", "tcp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default()).concat();
    let listening: Vec<Vec<_>> =
        tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|row| row[3] == "0A").collect();
    let mut found = Vec::new();
    for (id, arguments) in sandbox.processes() {
        for link in
            std::fs::read_dir(format!("/proc/{id}/fd")).unwrap().flatten().flat_map(|entry| entry.path().read_link())
        {
            let own = listening.iter().filter(|row| link.to_str() == Some(&format!("socket:[{}]", row[9])));
            found.extend(own.map(|row| (arguments.contains("kube-apiserver\0"), row[1][..9].to_owned())));
        }
    }
    signal(child.id(), Signal::TERM);
    Ran::of(child);
    assert_eq!(found, [(true, "0100007F:".to_owned())]);
}

#[test]
fn a_dead_server_is_exit_3_with_the_end_of_its_log() {
    for (program, in_its_log) in [("kube-apiserver", ".go:"), ("etcd", "etcdserver")] {
        let sandbox = Sandbox::new();
        sandbox.write(
            "scenario.yaml",
            "version: 1\nsteps: [{name: s, do: [{run: [touch, READY]}, {get: ns/never, eventually: 2m}]}]"
                .replace("READY", &sandbox.shown("ready")),
        );
        let child = sandbox.start("fencecheck run --cluster local");
        wait_until("the scenario to be under way", || sandbox.path("ready").exists());
        signal(
            sandbox.processes().iter().find(|(_, arguments)| arguments.contains(&format!("/{program}\0"))).unwrap().0,
            Signal::KILL,
        );
        let ran = Ran::of(child).exits(3).says(program).says("log").never_says("waited");
        assert!(ran.stdout.contains(in_its_log), "{}", ran.stdout);
        assert_eq!(ran.verdicts(), ["ERROR"]);
        sandbox.assert_clean();
    }
}

#[test]
fn a_program_is_stopped_at_its_deadline_with_all_that_it_started() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "scenario.yaml",
        "version: 1\nsteps: [{name: s, do: [{run: [sh, -c, 'tail -f $KUBECONFIG & wait'], timeout: 300ms}]}]",
    );
    sandbox.local("run").exits(3).says("waited 300ms for `sh -c").never_says("client-key");
}

#[test]
fn a_kept_cluster_serves_each_principal_until_it_is_removed_by_name() {
    let sandbox = Sandbox::new();
    let ran = sandbox.write("scenario.yaml", QUICK).run("fencecheck run --keep --cluster local").exits(0);
    let kubeconfig = ran.stdout.lines().find_map(|line| line.trim().strip_prefix("dev: export KUBECONFIG=")).unwrap();
    sandbox.run("fencecheck clean").exits(0).says("a kept local cluster");
    sandbox.run(&format!("kubectl --kubeconfig {kubeconfig} auth whoami")).exits(0).says("dev");
    let audited = ran.stdout.lines().find(|it| it.ends_with("audit.log")).map(|it| std::fs::read_to_string(it.trim()));
    sandbox.run(ran.stdout.lines().find(|line| line.contains("fencecheck clean")).unwrap()).exits(0);
    sandbox.assert_clean();
    assert!(!sandbox.path("kubeconfig").exists());
    assert!(audited.unwrap().unwrap().contains(r#""username":"dev""#));
}

#[test]
fn a_closed_pipe_and_a_proxy_setting_change_nothing() {
    let mut sandbox = Sandbox::new();
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert!(Program::servers(DEFAULT_VERSION).map(tool).iter().all(|path| path.exists()));
    sandbox.env.push(("HTTPS_PROXY", format!("http://{}", unused.local_addr().unwrap())));
    let mut child = sandbox.write("scenario.yaml", QUICK).start("fencecheck run --cluster local --junit report.xml");
    drop(child.stdout.take());
    Ran::of(child).exits(0).never_says("panicked");
    assert!(sandbox.read("report.xml").contains("<testcase"));
}

#[test]
fn without_kind_or_docker_auto_is_local_and_kind_says_what_is_missing() {
    let mut sandbox = Sandbox::new();
    sandbox.env.push(("PATH", sandbox.shown("bin")));
    sandbox.write("scenario.yaml", QUICK);
    sandbox.run("fencecheck doctor").exits(0).says("would choose local").says("install kind");
    sandbox.run("fencecheck run --cluster kind").exits(3).says("install kind");
    sandbox.write("bin/kind", "").run("/bin/chmod +x bin/kind").exits(0);
    sandbox.run("fencecheck run --cluster kind").exits(3).says("install Docker");
    sandbox.run("fencecheck run").exits(0).says("cluster: local, Kubernetes 1.34.3");
}
