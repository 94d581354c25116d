//! The Service that a webhook's configuration names.

use std::fmt;
use std::str::FromStr;

use fencecheck_api::Object;
use serde_json::Value;

const HTTPS: u16 = 443;

/// One port of a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The port.
    pub port: u16,
}

impl Service {
    /// The one that a `clientConfig` names, unless it has a URL.
    pub fn named_by(client_config: &Value) -> Option<Self> {
        let service = client_config.get("service").filter(|it| it.is_object())?;
        let port = service["port"].as_u64().map_or(Some(HTTPS), |port| port.try_into().ok())?;
        Some(Self { namespace: service.text("/namespace").into(), name: service.text("/name").into(), port })
    }

    /// The name that the API server expects in its certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }
}

impl FromStr for Service {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_label = |word: &str| !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        let read = || {
            let (names, port) =
                text.split_once(':').map_or((text, Some(HTTPS)), |(names, port)| (names, port.parse().ok()));
            let (namespace, name) = names.split_once('/').filter(|(a, b)| is_label(a) && is_label(b))?;
            Some(Self { namespace: namespace.into(), name: name.into(), port: port.filter(|port| *port > 0)? })
        };
        read().ok_or_else(|| {
            format!("`{text}` does not name a Service; write NAMESPACE/NAME:PORT, such as guard-system/guard:443")
        })
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.namespace, self.name, self.port)
    }
}

/// The pointer to each `clientConfig` in a webhook configuration or a CRD.
pub fn client_configs(object: &Value) -> Vec<String> {
    let webhooks = (0..object.list("/webhooks").len()).map(|at| format!("/webhooks/{at}/clientConfig"));
    let all = webhooks.chain(["/spec/conversion/webhook/clientConfig".into()]);
    all.filter(|pointer| object.pointer(pointer).is_some_and(Value::is_object)).collect()
}
