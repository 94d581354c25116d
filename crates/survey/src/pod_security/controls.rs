//! Pods on either side of each control of the Pod Security Standards. The server says which side each is on.

use fencecheck_kinds::{Edit, child};
use itertools::Itertools;
use serde_json::{Value, json};

/// One Pod, as its differences from one that meets `restricted`.
pub(super) struct Example {
    /// As Pod Security admission names the check.
    pub control: &'static str,
    /// Merge patches of the Pod's spec or metadata, and of one container.
    pub pod: Value,
    pub container: Value,
    /// Such as `with hostNetwork true`.
    pub words: String,
}

pub(super) fn container(name: &str) -> Value {
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({"name": name, "image": "registry.example.com/app:1.0", "securityContext": context})
}

pub(super) fn restricted_pod() -> Value {
    let context = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let spec = json!({"securityContext": context, "containers": [container("main")]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "sample"}, "spec": spec})
}

/// The first setting of a patch is the one that it is about.
fn words_of(patch: &Value) -> String {
    let (mut pointer, mut value) = (String::new(), patch);
    while let Some((key, below)) = value.as_object().and_then(|fields| fields.iter().next()) {
        (pointer, value) = (child(&pointer, key), below);
    }
    match value.get(0).filter(|item| item.is_object()) {
        Some(item) => format!("with {} {item}", pointer.rsplit('/').next().unwrap_or_default()),
        None => Edit { pointer, value: Some(value.clone()).filter(|value| !value.is_null()) }.to_string(),
    }
}

#[derive(Default)]
struct Examples(Vec<Example>);

impl Examples {
    fn add(&mut self, control: &'static str, pod: Value, container: Value) {
        let words = words_of(if container.is_null() { &pod } else { &container });
        self.0.push(Example { control, pod, container, words });
    }

    fn of_the_spec(&mut self, control: &'static str, spec: Value) {
        self.add(control, json!({"spec": spec}), Value::Null);
    }

    fn of_a_container(&mut self, control: &'static str, context: Value) {
        self.add(control, Value::Null, json!({"securityContext": context}));
    }

    fn of_both(&mut self, control: &'static str, context: Value) {
        self.of_the_spec(control, json!({"securityContext": context}));
        self.of_a_container(control, context);
    }

    fn of_the_host(&mut self) {
        for field in ["hostNetwork", "hostPID", "hostIPC"] {
            self.of_the_spec("hostNamespaces", json!({field: true}));
        }
        self.of_the_spec("hostPathVolumes", json!({"volumes": [{"name": "data", "hostPath": {"path": "/srv"}}]}));
        for port in [json!({"containerPort": 80, "hostPort": 8080}), json!({"containerPort": 80})] {
            self.add("hostPorts", Value::Null, json!({"ports": [port]}));
        }
        let [get, tcp] = ["httpGet", "tcpSocket"].map(|action| json!({action: {"host": "10.0.0.1", "port": 80}}));
        for (probe, action) in
            ["livenessProbe", "readinessProbe", "startupProbe"].into_iter().cartesian_product([&get, &tcp])
        {
            self.add("hostProbesAndHostLifecycle", Value::Null, json!({probe: action}));
        }
        for hook in ["postStart", "preStop"] {
            self.add("hostProbesAndHostLifecycle", Value::Null, json!({"lifecycle": {hook: get}}));
        }
        let host_process = json!({"securityContext": {"windowsOptions": {"hostProcess": true}}, "hostNetwork": true});
        self.of_the_spec("windowsHostProcess", host_process);
    }

    fn of_privileges(&mut self) {
        self.of_a_container("privileged", json!({"privileged": true, "allowPrivilegeEscalation": null}));
        self.of_a_container("privileged", json!({"privileged": false}));
        for value in [json!(true), Value::Null] {
            self.of_a_container("allowPrivilegeEscalation", json!({"allowPrivilegeEscalation": value}));
        }
        for name in ["NET_RAW", "NET_ADMIN", "SYS_PTRACE", "ALL", "chown", "CAP_CHOWN"] {
            self.of_a_container("capabilities_baseline", json!({"capabilities": {"add": [name]}}));
        }
        let usual = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
        for name in usual.split(' ') {
            self.of_a_container("capabilities_restricted", json!({"capabilities": {"add": [name]}}));
        }
        for dropped in [Value::Null, json!({"drop": ["NET_RAW"]}), json!({"drop": ["all"]})] {
            self.of_a_container("capabilities_restricted", json!({"capabilities": dropped}));
        }
        let unmasked = json!({"securityContext": {"procMount": "Unmasked"}});
        self.add("procMount", json!({"spec": {"hostUsers": false}}), unmasked);
        self.of_a_container("procMount", json!({"procMount": "Default"}));
    }

    fn of_users(&mut self) {
        self.of_both("runAsNonRoot", json!({"runAsNonRoot": false}));
        self.of_the_spec("runAsNonRoot", json!({"securityContext": {"runAsNonRoot": null}}));
        for id in [0, 1000] {
            self.of_both("runAsUser", json!({"runAsUser": id}));
        }
        self.of_both("runAsUser", json!({"runAsGroup": 0}));
    }

    fn of_profiles(&mut self) {
        for profile in [json!({"type": "Unconfined"}), json!({"type": "Localhost", "localhostProfile": "own"})] {
            self.of_both("seccompProfile_baseline", json!({"seccompProfile": profile}));
            self.of_both("appArmorProfile", json!({"appArmorProfile": profile}));
        }
        self.of_the_spec("seccompProfile_restricted", json!({"securityContext": {"seccompProfile": null}}));
        for profile in ["unconfined", "runtime/default", "localhost/own"] {
            let annotations = json!({"container.apparmor.security.beta.kubernetes.io/main": profile});
            self.add("appArmorProfile", json!({"metadata": {"annotations": annotations}}), Value::Null);
        }
        let types = ["spc_t", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"]
            .map(|name| ("type", name));
        for (field, value) in types.into_iter().chain([("user", "root"), ("role", "sysadm_r"), ("level", "s0:c1")]) {
            self.of_both("seLinuxOptions", json!({"seLinuxOptions": {field: value}}));
        }
        let safe = "ip_local_port_range ip_unprivileged_port_start tcp_syncookies ping_group_range ip_local_reserved_ports \
                    tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_rmem tcp_wmem";
        let others = ["kernel.shm_rmid_forced", "kernel.msgmax", "net.core.somaxconn"].map(String::from);
        for name in safe.split_whitespace().map(|name| format!("net.ipv4.{name}")).chain(others) {
            self.of_the_spec("sysctls", json!({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}));
        }
    }

    fn of_volumes(&mut self) {
        let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
        let sources = json!({
            "configMap": {"name": "a"}, "secret": {"secretName": "a"}, "emptyDir": {}, "downwardAPI": {}, "projected": {},
            "csi": {"driver": "example.com"}, "persistentVolumeClaim": {"claimName": "a"}, "ephemeral": {"volumeClaimTemplate": claim},
            "nfs": {"server": "a", "path": "/a"}, "gitRepo": {"repository": "a"}, "flexVolume": {"driver": "a"},
            "iscsi": {"targetPortal": "a", "iqn": "iqn.2001-04.com.example:a", "lun": 0}, "fc": {"wwids": ["a"]},
            "cephfs": {"monitors": ["a"]}, "rbd": {"monitors": ["a"], "image": "a"}, "glusterfs": {"endpoints": "a", "path": "a"},
            "gcePersistentDisk": {"pdName": "a"}, "awsElasticBlockStore": {"volumeID": "a"}, "cinder": {"volumeID": "a"},
            "azureFile": {"secretName": "a", "shareName": "a"}, "vsphereVolume": {"volumePath": "a"},
        });
        for (source, value) in sources.as_object().into_iter().flatten() {
            self.of_the_spec("restrictedVolumes", json!({"volumes": [{"name": "data", source: value}]}));
        }
    }

    /// What the Pod must set, each container may set in its place.
    fn of_inheritance(&mut self) {
        let profile = json!({"type": "RuntimeDefault"});
        for (control, field, value) in
            [("runAsNonRoot", "runAsNonRoot", json!(true)), ("seccompProfile_restricted", "seccompProfile", profile)]
        {
            let spec = json!({"securityContext": {field: null}, "containers": [container("main")]});
            let mut pod = json!({"spec": spec});
            pod["spec"]["containers"][0]["securityContext"][field] = value;
            self.0.push(Example {
                control,
                pod,
                container: Value::Null,
                words: format!("with {field} on each container, and not on the Pod"),
            });
        }
    }
}

pub(super) fn examples() -> Vec<Example> {
    let mut all = Examples::default();
    all.of_the_host();
    all.of_privileges();
    all.of_users();
    all.of_profiles();
    all.of_volumes();
    all.of_inheritance();
    all.0
}
