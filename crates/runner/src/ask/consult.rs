//! Puts one case to the copies of a policy.

use anyhow::{Result, ensure};
use fencecheck_api::Object;
use fencecheck_case::{BindingAction, Case, Reach, Refusal, selects_params};
use fencecheck_policy::Reads;
use serde_json::Value;

use crate::actors::Actors;
use crate::copies::{Audience, Copies, Heard, Purpose, trace};
use crate::plane::Plane;

/// When the copies are asked, compared with the case's own request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    /// It is about to be sent, and its response is listened to as well.
    Before,
    /// It was refused, so sending it again stores nothing.
    Refused,
    /// It may only be rehearsed.
    Apart,
}

pub(crate) struct Consultation<'a> {
    pub plane: &'a mut Plane,
    pub actors: &'a Actors,
    pub case: &'a Case,
}

impl Consultation<'_> {
    /// What the copies of a policy say, for each of its bindings that has the action, or for all of them.
    pub(super) async fn consult(
        &mut self,
        policy: &str,
        action: Option<BindingAction>,
        purpose: Purpose,
        moment: Moment,
    ) -> Result<Heard> {
        let (plane, case) = (&mut *self.plane, self.case);
        let mut heard = Heard::default();
        let Some(original) = plane.installed.policy(policy) else { return Ok(heard) };
        let bindings = plane.installed.bindings_of(policy).filter(|it| action.is_none_or(|action| action.is_in(it)));
        let bindings: Vec<Value> = bindings.cloned().collect();
        let reads = Reads::of(original);
        let could_notice = reads.extra() || case.request.stores() && reads.dry_run();
        let audience = if could_notice { Audience::User(case.user.username.clone()) } else { Audience::Askers };

        let mut has_new_copies = false;
        for binding in &bindings {
            has_new_copies |= plane.copies.ensure(&plane.cluster.admin, original, binding, purpose, &audience).await?;
        }
        if has_new_copies {
            plane.await_reload().await?;
        }
        let asker = |binding| plane.admin().impersonating(Copies::asker(&case.user, purpose, binding));
        let questions = match (could_notice, moment) {
            (false, _) => bindings.iter().map(|binding| (asker(binding), case.request.rehearsal())).collect(),
            (true, Moment::Before) => Vec::new(),
            (true, Moment::Refused) => vec![(self.actors.connection(case), case.request.clone())],
            (true, Moment::Apart) => vec![(self.actors.connection(case), case.request.rehearsal())],
        };
        for (api, request) in questions {
            heard.extend(plane.copies.listen(&mut api.send(&request).await?));
        }
        heard.keep_only(&bindings);
        Ok(heard)
    }

    /// The same, from the copies that tell which false validation the server could quote.
    pub(super) async fn first_denials(&mut self, policy: &str, action: BindingAction, moment: Moment) -> Result<Heard> {
        let purpose = self.plane.installed.policy(policy).map_or(Purpose::Opinion, Purpose::for_denial_by);
        self.consult(policy, Some(action), purpose, moment).await
    }

    /// Fails when the server's limit on warnings may have hidden one of a policy's first failures.
    pub(super) fn ensure_heard_out(&self, policy: &str, heard: &Heard) -> Result<()> {
        let could_say_more = self.plane.installed.bindings_of(policy).any(selects_params)
            || heard.first_failures().all(|it| it.layer.policy() != Some(policy));
        ensure!(
            !(heard.is_cut && could_say_more),
            "the server sent too many warnings to tell all that policy {policy} has against the request"
        );
        ensure!(!heard.lacks_a_cause, "the server cut its warnings too short to tell what error policy {policy} has");
        Ok(())
    }

    /// Everything that a policy has against the case, whatever other policies do.
    pub(super) async fn opinions(
        &mut self,
        policy: &str,
        action: Option<BindingAction>,
        moment: Moment,
    ) -> Result<Vec<Refusal>> {
        let heard = self.consult(policy, action, Purpose::Opinion, moment).await?;
        Ok(heard.statements(Purpose::Opinion).collect())
    }

    /// How far the case got through each of a validating policy's bindings.
    pub(super) fn reach(&self, policy: &str, heard: &Heard) -> Result<Vec<Reach>> {
        ensure!(!heard.is_cut, "the server sent too many warnings to tell how far the request got in policy {policy}");
        let installed = &self.plane.installed;
        let Some(original) = installed.policy(policy) else { return Ok(Vec::new()) };
        let reach: Vec<_> =
            installed.bindings_of(policy).map(|it| trace::read(original, it, &heard.stages(it.name()))).collect();
        Ok(if reach.is_empty() { vec![Reach::Unbound] } else { reach })
    }
}
