//! The identity that railgrid derives from a static token, so that no readable name gives the token away.

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

/// The names that stand for one token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derived {
    /// The first 63 characters of the hash, which fit in a label value.
    pub subject: String,
    /// The first 16 characters of the hash.
    pub uid: String,
    /// `railgrid:static:UID`, the name that the API server and RBAC see.
    pub rbac_user: String,
    /// `static-user-UID`, the name to show.
    pub user_name: String,
}

/// Derives the names from the SHA-256 of `static-token/` and the token.
pub fn derive(token: &SecretString) -> Derived {
    let hash: String = hex::encode(Sha256::digest(format!("static-token/{}", token.expose_secret())));
    let uid: &str = &hash[..16];
    Derived {
        subject: hash[..63].into(),
        uid: uid.into(),
        rbac_user: format!("railgrid:static:{uid}"),
        user_name: format!("static-user-{uid}"),
    }
}
