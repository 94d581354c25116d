//! Asking the server who a caller is and what it may do.

use anyhow::Result;
use fencecheck_identity::{Subject, User};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Api, Object, Request, Resource};

/// Something that the authorizer can be asked about. An empty field means "any".
#[derive(Clone, Debug, Default, Serialize)]
pub struct Access {
    /// Such as `get`.
    pub verb: String,
    /// The API group.
    pub group: String,
    /// The plural name.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl Access {
    /// The SubjectAccessReview that asks whether `user` has this access.
    pub fn review_of(&self, user: &User) -> Request {
        Resource::access_reviews().create(json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
                "resourceAttributes": self,
            },
        }))
    }
}

/// A RoleBinding or ClusterRoleBinding.
pub struct Binding<'a>(pub &'a Value);

impl Binding<'_> {
    /// Reads one entry of `subjects`. A ServiceAccount with no namespace is in the binding's own.
    pub fn subject(&self, entry: &Value) -> Option<Subject> {
        let namespace: &str = entry["namespace"].as_str().unwrap_or(self.0.namespace());
        Subject::from_parts(entry.kind(), namespace, entry.text("/name"))
    }

    /// Whom it names.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.0.list("/subjects").iter().filter_map(|entry| self.subject(entry))
    }
}

impl Api {
    /// Who the server takes this caller to be.
    pub async fn who_am_i(&self) -> Result<User> {
        let mut review: Value = self.fetch(&Resource::self_reviews().create(json!({}))).await?;
        Ok(serde_json::from_value(review["status"]["userInfo"].take())?)
    }

    /// Whether the authorizer allows the access to `user`, or to this caller when there is none.
    pub async fn may(&self, user: Option<&User>, access: &Access) -> Result<bool> {
        let request: Request = match user {
            Some(user) => access.review_of(user),
            None => Resource::self_access_reviews().create(json!({"spec": {"resourceAttributes": access}})),
        };
        Ok(self.fetch(&request).await?["status"]["allowed"] == true)
    }
}
