//! Client certificates: the common name is the user and each organization is a group.

use std::time::SystemTime;

use anyhow::{Context, Result};
use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::der::{Any, DecodePem, Tag};
use x509_cert::name::{Name, RdnSequence, RelativeDistinguishedName};

use crate::User;

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
const ORGANIZATION: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.10");
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Who a certificate says its holder is.
#[derive(Debug)]
pub struct Holder {
    /// The user and groups.
    pub user: User,
    /// When the certificate stops being valid.
    pub expires: SystemTime,
}

/// Whether the text holds a PEM certificate.
pub fn is_in(text: &str) -> bool {
    text.contains(BEGIN)
}

/// Reads the first certificate in PEM text, which may hold a key and a chain too.
pub fn read(pem: &str) -> Result<Holder> {
    let block: &str = &pem[pem.find(BEGIN).context("no PEM certificate")?..];
    let block: &str = &block[..block.find(END).context("the PEM certificate is cut short")? + END.len()];
    let body = Certificate::from_pem(block).context("not an X.509 certificate")?.tbs_certificate;
    let values = |oid: ObjectIdentifier| {
        let attributes = body.subject.0.iter().flat_map(|part| part.0.iter());
        attributes.filter(move |it| it.oid == oid).map(|it| String::from_utf8_lossy(it.value.value()).into_owned())
    };
    let username: String =
        values(COMMON_NAME).next_back().context("the certificate has no common name, so it names no user")?;
    Ok(Holder { user: User::new(username, values(ORGANIZATION)), expires: body.validity.not_after.to_system_time() })
}

/// The certificate subject that the API server reads as `user`.
pub fn subject(user: &User) -> Result<Name> {
    let parts = user.groups.iter().map(|group| (ORGANIZATION, group)).chain([(COMMON_NAME, &user.username)]);
    let parts = parts.map(|(oid, text)| {
        let value: Any = Any::new(Tag::Utf8String, text.as_bytes())?;
        Ok(RelativeDistinguishedName::try_from(vec![AttributeTypeAndValue { oid, value }])?)
    });
    Ok(RdnSequence(parts.collect::<Result<_>>()?))
}
