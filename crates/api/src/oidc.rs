//! A kubeconfig's `oidc` auth provider. kube's own would not verify the issuer against the kubeconfig's authority.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::Object;
use crate::request::escape;

const ANSWER: Duration = Duration::from_secs(30);

/// When a token ends. Only the server checks its signature.
pub(crate) fn expiry(token: &str) -> Option<SystemTime> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(claims["exp"].as_u64()?))
}

/// Gives the provider's settings a new `id-token`, in memory only.
pub(crate) async fn refresh(settings: &mut Value) -> Result<()> {
    ensure!(!settings.text("/refresh-token").is_empty(), "the kubeconfig has no refresh token; log in again");
    crate::install_crypto_provider();
    let mut client = reqwest::Client::builder().timeout(ANSWER).https_only(true);
    let authority =
        match (settings.text("/idp-certificate-authority-data"), settings.text("/idp-certificate-authority")) {
            ("", "") => None,
            ("", file) => Some(std::fs::read(file).with_context(|| format!("cannot read {file}"))?),
            (data, _) => Some(BASE64_STANDARD.decode(data)?),
        };
    if let Some(pem) = authority {
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
    }
    let (client, issuer) = (client.build()?, settings.text("/idp-issuer-url").trim_end_matches('/'));
    let read = async |request: reqwest::RequestBuilder| {
        anyhow::Ok(serde_json::from_slice::<Value>(&request.send().await?.error_for_status()?.bytes().await?)?)
    };
    let about = read(client.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
    let [token, id, secret] = ["refresh-token", "client-id", "client-secret"].map(|key| escape(settings[key].text("")));
    let request =
        client.post(about.text("/token_endpoint")).header("content-type", "application/x-www-form-urlencoded");
    let form = format!("grant_type=refresh_token&refresh_token={token}&client_id={id}");
    let issued =
        read(if secret.is_empty() { request } else { request.basic_auth(id, Some(secret)) }.body(form)).await?;
    ensure!(issued["id_token"].is_string(), "the issuer sent no id_token");
    settings["id-token"] = issued["id_token"].clone();
    if issued["refresh_token"].is_string() && issued["refresh_token"] != settings["refresh-token"] {
        settings["refresh-token"] = issued["refresh_token"].clone();
        let warning = "warning: the issuer replaced your refresh token, and your kubeconfig is never written; kubectl may ask you to log in";
        writeln!(std::io::stderr(), "{warning}").ok();
    }
    Ok(())
}
