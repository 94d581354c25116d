//! One request of a replay.

use fencecheck_api::Request;
use fencecheck_identity::User;
use fencecheck_runner::Question;
use fencecheck_scenario::ADMIN;

use crate::timeline::{Access, Write};

/// A request and who sends it.
#[derive(Clone)]
pub(super) struct Asked {
    pub(super) user: Option<User>,
    pub(super) access: Access,
    pub(super) request: Request,
}

impl Write {
    pub(super) fn asked(&self, request: &Request) -> Asked {
        Asked { user: self.user.clone(), access: self.access, request: request.clone() }
    }
}

impl Asked {
    pub(super) fn question(&self) -> Question {
        Question { actor: ADMIN.into(), user: self.user.clone(), request: self.request.clone() }
    }
}
