//! A version or platform with no pin comes from the channel's index, and is locked.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use fencecheck_api::Object;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/channel", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&socket).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let body = std::fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..]));
            write!(socket, "HTTP/1.1 {} X\r\nConnection: close\r\n\r\n", if body.is_ok() { 200 } else { 404 }).ok();
            socket.write_all(&body.unwrap_or_default()).ok();
        }
    });
    url
}

/// Each program of the package prints the version.
fn publish(sandbox: &Sandbox, index: &mut Value, name: &str, version: &str, programs: &[&str]) {
    let (file, mut tar) = (
        format!("{name}-{version}-0.tar.bz2"),
        tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast())),
    );
    for program in programs {
        let (script, mut header) =
            (format!("#!/bin/sh\necho {version}: no space left on device\n"), tar::Header::new_gnu());
        header.set_size(script.len() as u64);
        header.set_mode(0o755);
        tar.append_data(&mut header, format!("bin/{program}"), script.as_bytes()).unwrap();
    }
    let bytes = tar.into_inner().unwrap().finish().unwrap();
    index["packages"][&file] = json!({"name": name, "version": version, "sha256": hex::encode(Sha256::digest(&bytes))});
    sandbox
        .write(&format!("channel/osx-arm64/{file}"), bytes)
        .write("channel/osx-arm64/repodata.json", index.to_string());
}

#[test]
fn another_platform_is_looked_up_locked_checked_and_mended() {
    let (mut sandbox, mut index) = (Sandbox::new(), json!({}));
    let settings = [("FENCECHECK_CHANNEL", serve(sandbox.path(""))), ("FENCECHECK_CACHE_DIR", sandbox.shown("cache"))];
    sandbox
        .env
        .extend(settings.into_iter().chain([("FENCECHECK_PLATFORM", "osx-arm64".into()), ("PATH", String::new())]));
    let server = |index: &mut Value, version| {
        publish(&sandbox, index, "kubernetes-server", version, &["kube-apiserver", "kube-controller-manager"])
    };
    ["1.36.9", "1.36.10", "1.37.0", "1.38.0rc1"].into_iter().for_each(|version| server(&mut index, version));
    publish(&sandbox, &mut index, "etcd", "3.7.0", &["etcd"]);
    publish(&sandbox, &mut index, "kubernetes-client", "1.37.0", &["kubectl"]);

    sandbox
        .run("fencecheck fetch --kubernetes 1.35")
        .exits(2)
        .says("no kubernetes-server 1.35 for osx-arm64. It has 1.36.9, 1.36.10, 1.37.0.");
    sandbox
        .run("fencecheck fetch --kubernetes 1.36,latest")
        .exits(0)
        .says("server-1.36.10-0/bin")
        .says("server-1.37.0-0/bin")
        .says("etcd-3.7.0");
    server(&mut index, "1.36.11");
    sandbox.run("fencecheck fetch --kubernetes 1.36").exits(0).says("1.36.10").never_says("fetching");
    let fetched = sandbox.run("fencecheck fetch --kubernetes 1.36 --update").exits(0).says("1.36.11").stdout;

    let program = fetched.lines().find(|it| it.ends_with("kube-apiserver")).unwrap();
    let whole = std::fs::read_to_string(program).unwrap();
    let damage: [&dyn Fn() -> std::io::Result<()>; 3] = [
        &|| std::fs::write(program, whole.replace("echo", "ECHO")),
        &|| std::fs::set_permissions(program, PermissionsExt::from_mode(0o644)),
        &|| std::fs::remove_file(program),
    ];
    for harm in damage {
        harm().unwrap();
        sandbox.run("fencecheck fetch --kubernetes 1.36").exits(0).says("is damaged");
        assert_eq!(std::fs::read_to_string(program).unwrap(), whole);
    }

    sandbox.write("scenario.yaml", "version: 1\nsteps: [{name: s, do: [{get: ns/default}]}]");
    sandbox.local("run --kubernetes 1.36").exits(3).says("is full; free some space, or set TMPDIR");

    let lock: Value = serde_json::from_str(&sandbox.read("fencecheck.lock.json")).unwrap();
    sandbox.edit(
        "fencecheck.lock.json",
        lock.text("/platforms/osx-arm64/kubernetes-server 1.36/sha256"),
        &"0".repeat(64),
    );
    std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
    sandbox.run("fencecheck fetch --kubernetes 1.36").exits(3).says("it was not unpacked");
    sandbox
        .write("fencecheck.lock.json", "{\n<<<<<<< HEAD")
        .run("fencecheck fetch")
        .exits(2)
        .says("fencecheck.lock.json:2");
}

#[test]
fn with_the_pins_set_aside_the_real_channel_gives_a_working_cluster() {
    let mut sandbox = Sandbox::new();
    sandbox.env.push(("FENCECHECK_PINS", "off".into()));
    sandbox.write("scenario.yaml", "version: 1\nsteps: [{name: s, do: [{get: ns/default}]}]");
    sandbox.local("run --kubernetes 1.33").exits(0).says("the channel's index").says("Kubernetes 1.33.");
    assert!(sandbox.read("fencecheck.lock.json").contains("\"kubernetes-server 1.33\""));
}

#[test]
fn an_intel_mac_is_told_to_use_kind() {
    let mut sandbox = Sandbox::with(&["examples"]);
    sandbox.env.extend([("FENCECHECK_PLATFORM", "osx-64".into()), ("PATH", String::new())]);
    for command in ["run examples/immutable-field", "review examples/review/policy.yaml --cluster local"] {
        sandbox.run(&format!("fencecheck {command}")).exits(3).says("Intel Macs have no local").says("--cluster kind");
    }
}
