//! The server's answer.

use std::fmt;

use serde_json::Value;

use crate::Object;

/// An answer of any status. As an error, it displays the server's message whole.
#[derive(Clone, Debug, Default)]
pub struct Response {
    /// The HTTP status.
    pub code: u16,
    /// The body, or its text as a JSON string when it is not JSON.
    pub body: Value,
    /// The text of each `Warning` header.
    pub warnings: Vec<String>,
    /// What finds this request in the audit log.
    pub audit_id: String,
    /// The seconds that the server asks a client to wait.
    pub retry_after: Option<u64>,
}

impl Response {
    pub(crate) fn new(head: &http::response::Parts, body: &[u8]) -> Self {
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        Self {
            code: head.status.as_u16(),
            body: serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).trim().into()),
            warnings: head.headers.get_all("warning").iter().map(|value| warning_text(value.as_bytes())).collect(),
            audit_id: header("audit-id").unwrap_or_default().into(),
            retry_after: header("retry-after").and_then(|seconds| seconds.parse().ok()),
        }
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The server's explanation of a failure.
    pub fn message(&self) -> &str {
        self.body.as_str().unwrap_or_else(|| self.body.text("/message"))
    }

    /// The body of a success, or this answer as an error.
    pub fn into_body(self) -> anyhow::Result<Value> {
        if self.is_success() { Ok(self.body) } else { Err(self.into()) }
    }
}

/// A header reads `299 - "text"`, with quotes and backslashes escaped.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted: &str = &header[header.find('"').unwrap_or_default()..];
    serde_json::from_str(quoted).unwrap_or_else(|_| quoted.into())
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.body.text("/reason") {
            "" => write!(f, "HTTP {}: {}", self.code, self.message()),
            reason => write!(f, "{reason}: {}", self.message()),
        }
    }
}

impl std::error::Error for Response {}
