//! The API server's audit log, which shows every write: ours, a program's and a controller's.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use fencecheck_api::{Api, Method, Object, PatchType, Poll, Request, Resource};
use fencecheck_identity::User;
use serde::Deserialize;
use serde_json::{Value, json};

/// Every write. CONNECT can arrive as a GET.
pub(crate) fn policy(has_bodies: bool) -> Value {
    let streams = ["pods/exec", "pods/attach", "pods/portforward", "pods/proxy", "services/proxy", "nodes/proxy"];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "Metadata", "resources": [{"group": "", "resources": streams}]},
            {"level": if has_bodies { "Request" } else { "Metadata" }, "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ],
    })
}

/// What admission recorded about one request, by key.
pub type Annotations = BTreeMap<String, String>;

/// One finished request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditEntry {
    /// The response's `Audit-Id`.
    #[serde(rename = "auditID")]
    pub id: String,
    /// Such as `patch`.
    pub verb: String,
    /// The path and query.
    #[serde(rename = "requestURI")]
    pub uri: String,
    /// Who authenticated.
    pub user: User,
    /// The program that sent it.
    pub user_agent: String,
    /// Whom they acted as.
    pub impersonated_user: Option<User>,
    /// What it was about.
    pub object_ref: ObjectRef,
    /// The status code, and a failure's message.
    pub response_status: Value,
    /// The body that was sent.
    pub request_object: Value,
    /// The body that came back, where the audit policy logs it.
    pub response_object: Value,
    /// Such as `ResponseComplete`.
    pub stage: String,
    /// What admission recorded.
    pub annotations: Annotations,
}

/// What a request was about.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields of the audit API's ObjectReference")]
pub struct ObjectRef {
    pub api_group: String,
    pub api_version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

impl AuditEntry {
    /// Whom admission saw.
    pub fn caller(&self) -> &User {
        self.impersonated_user.as_ref().unwrap_or(&self.user)
    }

    /// The HTTP status.
    pub fn code(&self) -> u16 {
        self.response_status["code"].as_u64().unwrap_or_default() as u16
    }

    /// The full name of the kind that it was about, such as `deployments.apps`.
    pub fn kind(&self) -> String {
        format!("{}.{}", self.object_ref.resource, self.object_ref.api_group).trim_end_matches('.').into()
    }

    /// The kind that it was about, as far as the entry tells.
    pub fn resource(&self) -> Resource {
        let ObjectRef { api_group, api_version, resource, namespace, .. } = self.object_ref.clone();
        let namespaced = !namespace.is_empty() && self.kind() != "namespaces";
        let version = if api_version.is_empty() { "v1".into() } else { api_version };
        Resource { group: api_group, version, plural: resource, namespaced, ..Resource::default() }
    }

    /// The request behind it. The log has no content type, so a patch's is told from its shape.
    pub fn request_for(&self, kind: &Resource) -> Option<Request> {
        let (target, body) = (&self.object_ref, &self.request_object);
        let request = |method: Method, name: &str| {
            kind.request(method, &target.namespace, name).with_subresource(&target.subresource)
        };
        let patch = |of: PatchType| request(Method::Patch(of), &target.name);
        let request = match self.verb.as_str() {
            "create" if target.subresource.is_empty() => request(Method::Create, ""),
            "create" | "get" => request(Method::Create, &target.name),
            "update" => request(Method::Replace, &target.name),
            "patch" if body.is_array() => patch(PatchType::Json),
            "patch" if !body.kind().is_empty() && !body.name().is_empty() => {
                patch(PatchType::Apply).with_query("fieldManager", "fencecheck").with_query("force", "true")
            }
            "patch" if kind.has_built_in_group() => patch(PatchType::Strategic),
            "patch" => patch(PatchType::Merge),
            "delete" => kind.delete(&target.namespace, &target.name),
            _ => return None,
        };
        let has_own_body = request.body.is_none() && !body.is_null();
        Some(Request {
            dry_run: self.is_dry_run(),
            ..if has_own_body { request.with_body(body.clone()) } else { request }
        })
    }

    /// Whether it asked for nothing to be stored.
    pub fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=All") || self.request_object["dryRun"].is_array()
    }

    /// Whether it may have stored something. A refused delete of a collection may be half done.
    pub fn may_have_stored(&self) -> bool {
        let group: &str = &self.object_ref.api_group;
        let only_asks: bool = matches!(group, "authorization.k8s.io" | "authentication.k8s.io")
            || matches!(self.object_ref.subresource.as_str(), "token" | "exec" | "attach" | "portforward" | "proxy");
        !only_asks && !self.is_dry_run() && (self.code() < 300 || self.code() >= 500 || self.verb == "deletecollection")
    }
}

/// A place in the log.
pub struct AuditLog {
    path: PathBuf,
    offset: u64,
    admin: Api,
}

impl AuditLog {
    pub(crate) fn from_end(path: PathBuf, admin: Api) -> Result<Self> {
        let mut text: BufReader<File> = BufReader::new(File::open(&path).context("cannot open the audit log")?);
        // The server may be in the middle of a line, so stop at the last whole one.
        let mut offset: u64 = text.get_ref().metadata()?.len().saturating_sub(1 << 16);
        text.seek(SeekFrom::Start(offset))?;
        let mut line: Vec<u8> = Vec::new();
        while text.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            offset += std::mem::take(&mut line).len() as u64;
        }
        Ok(Self { path, offset, admin })
    }

    /// Hands over each request that has finished since the last call.
    pub async fn read(&mut self, mut visit: impl FnMut(AuditEntry)) -> Result<()> {
        // On kind the file arrives through a mount, so a request of our own marks how far it must get.
        let marker: String = self.admin.send(&Resource::self_reviews().create(json!({}))).await?.audit_id;
        let poll: Poll = Poll::new("the audit log to catch up", Duration::from_secs(20));
        loop {
            let mut text: BufReader<File> = BufReader::new(File::open(&self.path)?);
            text.seek(SeekFrom::Start(self.offset))?;
            let mut line: Vec<u8> = Vec::new();
            while text.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                self.offset += line.len() as u64;
                match serde_json::from_slice::<AuditEntry>(&line) {
                    Ok(entry) if entry.id == marker => return Ok(()),
                    Ok(entry) => visit(entry),
                    Err(_) => {}
                }
                line.clear();
            }
            poll.again().await?;
        }
    }
}
