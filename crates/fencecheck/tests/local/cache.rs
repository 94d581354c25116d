//! Pinned programs arrive whole and verified, or not at all.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use fencecheck_cluster::Program;
use rustix::process::Signal;

use crate::support::*;

/// An empty cache, and a folder that supplies the servers so that only kubectl is fetched.
fn with_own_servers() -> Sandbox {
    let mut sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("own")).unwrap();
    for program in Program::servers("1.32") {
        symlink(tool(program), sandbox.path("own").join(program.name())).unwrap();
    }
    sandbox
        .env
        .extend([("FENCECHECK_CACHE_DIR", sandbox.shown("cache")), ("FENCECHECK_BIN_DIR", sandbox.shown("own"))]);
    sandbox
}

fn unpacked(sandbox: &Sandbox) -> usize {
    std::fs::read_dir(sandbox.path("cache")).unwrap().flatten().filter(|entry| entry.path().is_dir()).count()
}

#[test]
fn a_wrong_or_interrupted_download_is_dropped_and_two_first_runs_share_the_next() {
    let sandbox = with_own_servers();
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let fetch_from_mirror = |announced: usize| {
        let child = sandbox
            .command("fencecheck fetch")
            .env("FENCECHECK_CHANNEL", format!("http://{}/channel", mirror.local_addr().unwrap()))
            .spawn()
            .unwrap();
        let mut socket = mirror.accept().unwrap().0;
        assert!(socket.read(&mut [0; 4096]).unwrap() > 0);
        write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {announced}\r\n\r\nwrong").unwrap();
        (child, socket)
    };
    let (child, _socket) = fetch_from_mirror(5);
    Ran::of(child).exits(3).says("SHA-256").says("not unpacked");
    Ran::of(fetch_from_mirror(100).0).exits(3).says("cannot download");
    let (child, _socket) = fetch_from_mirror(100);
    signal(child.id(), Signal::KILL);
    Ran::of(child);
    assert_eq!(unpacked(&sandbox), 0);

    let both =
        [sandbox.start("fencecheck fetch"), sandbox.start("fencecheck fetch")].map(|child| Ran::of(child).exits(0));
    assert_eq!(both.iter().filter(|ran| ran.stderr.contains("fetching")).count(), 1);
    assert_eq!(unpacked(&sandbox), 1);
    sandbox.run(&format!("{} version --client", both[0].stdout.lines().next().unwrap())).exits(0).says("v1.34.3");
}

#[test]
fn the_users_own_programs_decide_the_version_and_fetch_nothing() {
    let sandbox = with_own_servers();
    sandbox.write("scenario.yaml", "version: 1\nsteps: [{name: s, do: [{get: ns/default}]}]");
    sandbox.local("run").exits(0).says("cluster: local, Kubernetes 1.32.3");
    assert!(!sandbox.path("cache").exists());
    sandbox.remove("own/etcd");
    sandbox.local("run").exits(3).says("has no etcd");
}

#[test]
fn a_server_without_policies_is_told_so() {
    let sandbox = Sandbox::new();
    let off = "admissionregistration.k8s.io/v1/validatingadmissionpolicies=false";
    let flags = format!("{{runtime-config: '{off}', disable-admission-plugins: ValidatingAdmissionPolicy}}");
    sandbox.write(
        "scenario.yaml",
        format!("version: 1\ncluster: {{apiServerFlags: {flags}}}\nsteps: [{{name: s, do: [{{get: ns/default}}]}}]"),
    );
    sandbox.local("run").exits(3).says("does not serve ValidatingAdmissionPolicy v1");
}
