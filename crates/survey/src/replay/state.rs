//! What a replay knows as it goes.

use std::collections::HashSet;

use super::access::Grants;
use super::history::History;
use super::traced::Traced;
use crate::ruled::Enforcers;
use crate::stage::Stage;
use crate::timeline::Surroundings;

pub(super) struct Replay<'s, 'a> {
    pub(super) stage: Stage<'s, 'a>,
    pub(super) enforcers: Enforcers,
    pub(super) surroundings: Surroundings,
    pub(super) grants: Grants,
    pub(super) history: History,
    /// The objects that were stored only to be updated.
    pub(super) stored_for_an_update: HashSet<String>,
    pub(super) keeps_results: bool,
    pub(super) traced: Traced,
}
