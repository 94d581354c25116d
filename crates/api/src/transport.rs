//! The connection to a server: directly or through a proxy, and verified as kubectl verifies it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use x509_cert::ext::pkix::ExtendedKeyUsage;

use crate::settings::inline_or_file;

/// Sets up TLS for the whole program. X25519 is offered first, as kubectl does: P-384 costs both ends far more.
pub fn install_crypto_provider() {
    #[allow(deprecated, reason = "kube uses ring too, and the other provider doubles the first build")]
    let provider: CryptoProvider = rustls::crypto::ring::default_provider();
    CryptoProvider { kx_groups: vec![X25519, SECP256R1, SECP384R1], ..provider }.install_default().ok();
}

pub(crate) fn client(mut config: Config) -> Result<Client> {
    install_crypto_provider();
    let identity = take_identity(&mut config.auth_info)?;
    let (mut tls, config) = (config.rustls_client_config()?, &config);
    if let Some((chain, key)) = identity {
        // rustls would parse the certificate to compare it with the key, and cannot parse X.509 v1.
        let certified = CertifiedKey::new(chain, tls.crypto_provider().key_provider.load_private_key(key)?);
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified));
    }
    if let Some(roots) = config.root_cert.as_ref().filter(|_| !config.accept_invalid_certs) {
        let verifier = Verifier::new(roots, tls.crypto_provider().clone())?;
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let (https, mut tcp) = (https.enable_http1(), HttpConnector::new());
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let Some(proxy) = &config.proxy_url else { return over(https.wrap_connector(tcp), config) };
    match (proxy.scheme_str(), login(proxy)) {
        (Some("socks5" | "socks5h"), login) => {
            let socks = login
                .into_iter()
                .fold(SocksV5::new(proxy.clone(), tcp), |it, (user, password)| it.with_auth(user, password));
            over(https.wrap_connector(socks), config)
        }
        (Some("http" | "https"), login) => {
            let mut tunnel = Tunnel::new(proxy.clone(), config.rustls_https_connector_with_connector(tcp)?);
            if let Some((user, password)) = login {
                tunnel = tunnel
                    .with_auth(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))).try_into()?);
            }
            over(https.wrap_connector(tunnel), config)
        }
        _ => bail!("a proxy's URL starts with http://, https:// or socks5://"),
    }
}

/// The client's certificates and key.
fn take_identity(user: &mut AuthInfo) -> Result<Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>> {
    let chain =
        inline_or_file(user.client_certificate_data.take().as_deref(), user.client_certificate.take().as_deref())?;
    let (inline, file) = (user.client_key_data.take(), user.client_key.take());
    let key = inline_or_file(inline.as_ref().map(ExposeSecret::expose_secret), file.as_deref())?;
    let Some(chain) = chain else { return Ok(None) };
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok().filter(|it| !it.is_empty());
    // A parser's error could quote the key.
    let key = key.and_then(|pem| PrivateKeyDer::from_pem_slice(&pem).ok());
    Ok(Some(chain.zip(key).context("the kubeconfig's user needs a client certificate and its key, both in PEM")?))
}

fn login(proxy: &Uri) -> Option<(String, String)> {
    let (user, password) = proxy.authority()?.as_str().rsplit_once('@')?.0.split_once(':')?;
    Some([user, password].map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned()).into())
}

fn over(connector: impl Connect + Clone + Send + Sync + 'static, config: &Config) -> Result<Client> {
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let layers = ServiceBuilder::new().layer(config.base_uri_layer()).option_layer(config.auth_layer()?);
    Ok(Client::new(layers.map_err(BoxError::from).service(pool), &config.default_namespace))
}

/// rustls will not take an authority's certificate for a server's own. kubectl does, when that very one is trusted.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<Vec<u8>>,
}

impl Verifier {
    fn new(roots: &[Vec<u8>], provider: Arc<CryptoProvider>) -> Result<Self> {
        let mut store = RootCertStore::empty();
        roots.iter().try_for_each(|root| store.add(root.clone().into()))?;
        Ok(Self {
            usual: WebPkiServerVerifier::builder_with_provider(store.into(), provider).build()?,
            roots: roots.to_vec(),
        })
    }

    fn is_a_trusted_root_fit_to_serve(&self, presented: &[u8], now: UnixTime) -> bool {
        let Ok(certificate) = Certificate::from_der(presented).map(|it| it.tbs_certificate) else { return false };
        let [from, until] =
            [certificate.validity.not_before, certificate.validity.not_after].map(|it| it.to_unix_duration().as_secs());
        let may_serve = |(_, usage): (bool, ExtendedKeyUsage)| {
            usage.0.iter().any(|it| [ID_KP_SERVER_AUTH, ANY_EXTENDED_KEY_USAGE].contains(it))
        };
        self.roots.iter().any(|root| root == presented)
            && (from..=until).contains(&now.as_secs())
            && certificate.get().is_ok_and(|usage| usage.is_none_or(may_serve))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(presented, intermediates, name, ocsp, now) {
            Err(_) if self.is_a_trusted_root_fit_to_serve(presented, now) => {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            usual => usual,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, by, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, by, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
