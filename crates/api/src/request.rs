//! A request about one resource.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Object, Resource};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');

pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The four kinds of patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchType {
    /// RFC 7386.
    Merge,
    /// RFC 6902.
    Json,
    /// Kubernetes' strategic merge.
    Strategic,
    /// Server-side apply.
    Apply,
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Reads an object, or lists when there is no name.
    Get,
    /// POST.
    Create,
    /// PUT.
    Replace,
    /// PATCH.
    Patch(PatchType),
    /// Deletes an object, or the collection when there is no name.
    Delete,
}

/// One request.
#[derive(Clone, Debug)]
pub struct Request {
    /// What it does.
    pub method: Method,
    /// To which kind.
    pub resource: Resource,
    /// Empty for a cluster-scoped kind, or for all namespaces.
    pub namespace: String,
    /// Empty for a create or a collection.
    pub name: String,
    /// Empty for the object itself.
    pub subresource: String,
    /// Query parameters, other than `dryRun`.
    pub query: Vec<(String, String)>,
    /// The object, patch or delete options.
    pub body: Option<Value>,
    /// Whether the server is to store nothing.
    pub dry_run: bool,
    /// Whether a list is to hold only metadata.
    pub metadata_only: bool,
}

impl Resource {
    /// A request with no body.
    pub fn request(&self, method: Method, namespace: &str, name: &str) -> Request {
        Request {
            method,
            resource: self.clone(),
            namespace: if self.namespaced { namespace.into() } else { String::new() },
            name: name.into(),
            subresource: String::new(),
            query: Vec::new(),
            body: None,
            dry_run: false,
            metadata_only: false,
        }
    }

    /// Reads one object.
    pub fn get(&self, namespace: &str, name: &str) -> Request {
        self.request(Method::Get, namespace, name)
    }

    /// Lists a namespace, or all of them when it is empty.
    pub fn list(&self, namespace: &str) -> Request {
        self.request(Method::Get, namespace, "")
    }

    /// Creates an object in the namespace that it names.
    pub fn create(&self, object: Value) -> Request {
        self.request(Method::Create, object.namespace(), "").with_body(object)
    }

    /// Replaces an object.
    pub fn replace(&self, object: Value) -> Request {
        self.request(Method::Replace, object.namespace(), object.name()).with_body(object)
    }

    /// Patches one object.
    pub fn patch(&self, namespace: &str, name: &str, kind: PatchType, patch: Value) -> Request {
        self.request(Method::Patch(kind), namespace, name).with_body(patch)
    }

    /// Applies an object on the server, taking over any field that another manager holds.
    pub fn apply(&self, object: Value, manager: &str) -> Request {
        let request: Request = self.request(Method::Patch(PatchType::Apply), object.namespace(), object.name());
        request.with_body(object).with_query("fieldManager", manager).with_query("force", "true")
    }

    /// Deletes one object, leaving its dependents to the garbage collector as kubectl does.
    pub fn delete(&self, namespace: &str, name: &str) -> Request {
        self.request(Method::Delete, namespace, name).with_body(json!({"propagationPolicy": "Background"}))
    }
}

impl Request {
    /// Sets the body.
    pub fn with_body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    /// Sets one of a delete's options.
    pub fn with_option(mut self, key: &str, value: Value) -> Self {
        self.body.get_or_insert_default()[key] = value;
        self
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with_query(mut self, key: &str, value: &str) -> Self {
        self.query.extend((!value.is_empty()).then(|| (key.into(), value.into())));
        self
    }

    /// Aims it at a subresource.
    pub fn with_subresource(self, subresource: &str) -> Self {
        Self { subresource: subresource.into(), ..self }
    }

    /// Makes it a dry run.
    pub fn dry(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// The same request with nothing stored. A CONNECT stores nothing as it is.
    pub fn rehearsal(&self) -> Self {
        Self { dry_run: !self.is_connect(), ..self.clone() }
    }

    /// Asks a list for metadata alone.
    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Whether it opens a stream to a Pod, Service or Node. Admission calls that CONNECT, and it has no dry run.
    pub fn is_connect(&self) -> bool {
        matches!(self.subresource.as_str(), "exec" | "attach" | "portforward" | "proxy")
    }

    /// Whether it deletes every object that its selectors match. One that is refused may be half done.
    pub fn deletes_a_collection(&self) -> bool {
        self.method == Method::Delete && self.name.is_empty()
    }

    /// Whether it stores something when it is allowed.
    pub fn stores(&self) -> bool {
        self.method != Method::Get && !self.dry_run && !self.is_connect() && !self.resource.is_review()
    }

    /// The name of the object that it is about.
    pub fn object_name(&self) -> &str {
        match &self.body {
            Some(body) if self.name.is_empty() => body.name(),
            _ => &self.name,
        }
    }

    /// The URL's path and query.
    pub fn path(&self) -> String {
        let mut path: String = self.resource.base_path();
        if !self.namespace.is_empty() {
            path += &format!("/namespaces/{}", escape(&self.namespace));
        }
        for part in [&self.resource.plural, &self.name, &self.subresource].into_iter().filter(|part| !part.is_empty()) {
            path += &format!("/{}", escape(part));
        }
        let dry_run: Option<String> = self.dry_run.then(|| "dryRun=All".into());
        let pairs = self.query.iter().map(|(key, value)| format!("{}={}", escape(key), escape(value)));
        let query: Vec<String> = pairs.chain(dry_run).collect();
        if query.is_empty() { path } else { format!("{path}?{}", query.join("&")) }
    }

    /// The body as it is sent.
    pub fn payload(&self) -> Option<Value> {
        let mut body: Value = self.body.clone()?;
        // A delete that has a body takes its options from there alone, and would ignore the query's dry run.
        if self.method == Method::Delete && self.dry_run {
            body["dryRun"] = json!(["All"]);
        }
        Some(body)
    }

    /// The HTTP method.
    pub fn http_method(&self) -> &'static str {
        match self.method {
            Method::Get => "GET",
            Method::Create => "POST",
            Method::Replace => "PUT",
            Method::Patch(_) => "PATCH",
            Method::Delete => "DELETE",
        }
    }

    pub(crate) fn content_type(&self) -> &'static str {
        match self.method {
            Method::Patch(PatchType::Merge) => "application/merge-patch+json",
            Method::Patch(PatchType::Json) => "application/json-patch+json",
            Method::Patch(PatchType::Strategic) => "application/strategic-merge-patch+json",
            Method::Patch(PatchType::Apply) => "application/apply-patch+yaml",
            _ => "application/json",
        }
    }
}
