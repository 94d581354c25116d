//! A certificate authority that lasts for one cluster.

use anyhow::Result;
use fencecheck_identity::{User, certificate};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    SigningKey,
};
use x509_cert::Certificate;
use x509_cert::der::asn1::BitString;
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Decode, Encode, EncodePem};
use x509_cert::request::CertReq;

const VALID_FOR: std::time::Duration = std::time::Duration::from_secs(365 * 24 * 3600);
/// Allows for a virtual machine whose clock is behind.
const VALID_SINCE: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

/// A certificate and its private key, in PEM.
pub(crate) struct Pair {
    pub certificate: String,
    pub key: String,
}

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub pair: Pair,
}

impl Authority {
    pub(crate) fn new() -> Result<Self> {
        let key: KeyPair = new_key()?;
        let mut params: CertificateParams = params("fencecheck-ca", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let pair: Pair = Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok(Self { issuer: Issuer::new(params, key), pair })
    }

    pub(crate) fn server(&self, host: &str) -> Result<Pair> {
        let key: KeyPair = new_key()?;
        let mut params: CertificateParams = params("server", &[host, "127.0.0.1", "localhost"])?;
        // Python 3.13 verifies strictly.
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok(Pair { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }

    pub(crate) fn client(&self, user: &User) -> Result<Pair> {
        let key: KeyPair = new_key()?;
        let mut params: CertificateParams = params("client", &[])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        // rcgen's subjects hold one organization, and a user may have many groups.
        let mut signed: Certificate = Certificate::from_der(params.signed_by(&key, &self.issuer)?.der())?;
        signed.tbs_certificate.subject = certificate::subject(user)?;
        signed.signature = BitString::from_bytes(&self.issuer.key().sign(&signed.tbs_certificate.to_der()?)?)?;
        Ok(Pair { certificate: signed.to_pem(LineEnding::LF)?, key: key.serialize_pem() })
    }
}

/// A signing request for `user`, and its private key, in PEM.
pub(crate) fn signing_request(user: &User) -> Result<(String, String)> {
    let key: KeyPair = new_key()?;
    let mut request: CertReq = CertReq::from_der(CertificateParams::default().serialize_request(&key)?.der())?;
    request.info.subject = certificate::subject(user)?;
    request.signature = BitString::from_bytes(&key.sign(&request.info.to_der()?)?)?;
    Ok((request.to_pem(LineEnding::LF)?, key.serialize_pem()))
}

/// rcgen's default curve is P-384, and the API server verifies a client's certificate on every request.
pub(crate) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn params(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params: CertificateParams =
        CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<String>>())?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = (std::time::SystemTime::now() - VALID_SINCE).into();
    params.not_after = (std::time::SystemTime::now() + VALID_FOR).into();
    Ok(params)
}
