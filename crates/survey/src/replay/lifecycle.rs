//! What follows the create of an object that has to live: its updates, and what controllers make from it.

use anyhow::Result;
use fencecheck_api::{Object, PatchType, Request, Resource};
use fencecheck_case::{Bound, Judgement, Part, Passage, as_new, replace_texts};
use fencecheck_kinds::{is_safe_to_store, offspring, prerequisites};
use fencecheck_runner::Reply;
use itertools::Itertools;
use serde_json::{Value, json};

use super::asked::Asked;
use super::state::Replay;
use crate::ruled::{Ruled, names, names_a_write};
use crate::timeline::{Access, Write};

/// An object whose create went through.
pub(super) struct Created<'w> {
    /// The place of its ruling.
    pub at: usize,
    pub write: &'w Write,
    pub request: Request,
    pub reply: Reply,
    /// A controller made it from the object whose ruling that is.
    pub is_offspring: bool,
}

impl Created<'_> {
    /// As the server would store it. One whose name is taken has come back as a status.
    fn object(&self) -> &Value {
        let written = self.request.body.as_ref().unwrap_or(&Value::Null);
        if self.request.resource.is_kind_of(&self.reply.body) { &self.reply.body } else { written }
    }

    /// A user who may not update it stands for one who will. A controller that may not never does.
    fn access_to_update(&self) -> Access {
        match self.write.access {
            access if self.is_offspring || access == Access::Granted => access,
            _ => Access::OnDemand,
        }
    }

    fn is_a_quota(&self) -> bool {
        self.request.resource.full_name() == "resourcequotas"
    }

    /// Whether an enforcer could match an update of it. An object selector treats every operation alike.
    fn meets_on_update(&self, bound: &Bound, passage: &Passage) -> bool {
        names(bound, &self.request.resource, "", "UPDATE") && passage.reach.part() != Some(Part::ObjectSelector)
    }
}

impl Replay<'_, '_> {
    /// An enforcer that lets the create by may still stop each later update.
    pub(super) async fn judge_updates(&mut self, created: &[Created<'_>], rulings: &mut [Ruled]) -> Result<()> {
        // A quota would limit the other objects, so each is stored alone and for a moment.
        let (quotas, others): (Vec<_>, Vec<_>) =
            created.iter().filter(|one| self.could_tell_an_update(one)).partition(|one| one.is_a_quota());
        self.judge_updates_together(&others, rulings).await?;
        for quota in quotas {
            self.judge_updates_together(&[quota], rulings).await?;
            self.remove_earlier_namesakes(&[quota]).await?;
        }
        Ok(())
    }

    async fn judge_updates_together(&mut self, created: &[&Created<'_>], rulings: &mut [Ruled]) -> Result<()> {
        let (mut judged, mut asked) = (Vec::new(), Vec::new());
        for (one, update) in created.iter().zip(self.store_for_updates(created).await?) {
            match update {
                Ok(request) => {
                    asked.push(Asked { access: one.access_to_update(), ..one.write.asked(&request) });
                    judged.push((one, request));
                }
                Err(why) => {
                    let judgement = Judgement::untested(&format!("no update of it was judged, since {why}"));
                    let could_match = |bound: &Bound| names(bound, &one.request.resource, "", "UPDATE");
                    rulings[one.at].absorb(self.enforcers.untested(judgement, could_match));
                }
            }
        }
        for ((one, request), reply) in judged.into_iter().zip(self.ask(asked).await?) {
            if one.is_offspring && reply.judgement.is_unauthorized {
                continue;
            }
            let update = self.enforcers.rule_on(&request, &reply, self.unknowns(&request, &reply));
            let ruled = &mut rulings[one.at];
            if ruled.absorb(update) {
                (ruled.is_on_update, ruled.through) = (true, one.is_offspring.then_some(request.resource.kind));
            }
        }
        Ok(())
    }

    /// Whether some enforcer could answer an update otherwise than it answered the create.
    fn could_tell_an_update(&self, one: &Created<'_>) -> bool {
        let mut all = self.enforcers.all.iter().zip(&self.enforcers.reads).zip(&one.reply.passages);
        all.any(|((bound, reads), passage)| {
            let is_left_out_by_a_rule = matches!(passage.reach.part(), Some(Part::Rules | Part::Exclusions));
            // A mutation meets its own result.
            one.meets_on_update(bound, passage) && (reads.operation || bound.mutates || is_left_out_by_a_rule)
        })
    }

    /// An update that changes nothing in each object, or why there is none.
    async fn store_for_updates(&mut self, created: &[&Created<'_>]) -> Result<Vec<Result<Request, String>>> {
        let can_be_stored = |one: &&Created| is_safe_to_store(&one.request.resource) || one.is_a_quota();
        let storable = created.iter().copied().filter(can_be_stored).collect_vec();
        self.remove_earlier_namesakes(&storable).await?;
        let has_mutators = self.enforcers.all.iter().any(|bound| bound.mutates);
        let mut creates = Vec::new();
        for one in &storable {
            let written = one.request.body.clone().unwrap_or_default();
            for needed in prerequisites(&written).iter().filter(|_| !Resource::pods().is_kind_of(&written)) {
                self.stage.supply(needed).await?;
            }
            creates.push(one.request.resource.create(if has_mutators {
                as_new(one.object(), &written)
            } else {
                written
            }));
        }
        let mut stored = creates.iter().zip(self.stage.surveyor.store_all(&creates).await?);
        let mut updates = Vec::new();
        for one in created {
            let Some((create, response)) = can_be_stored(one).then(|| stored.next()).flatten() else {
                updates.push(Err("storing it would change how the server treats other requests".into()));
                continue;
            };
            updates.push(match response.code {
                201 => {
                    self.stored_for_an_update.extend((!one.write.is_stored).then(|| one.write.key()));
                    // A Secret's values are hidden only in the reply to a request that has them.
                    let is_secret = create.resource.is(&Resource::secrets());
                    let patch = if is_secret { json!({"data": response.body["data"]}) } else { json!({}) };
                    Ok(create.resource.patch(&create.namespace, response.body.name(), PatchType::Merge, patch))
                }
                409 => Ok(self.replacement(create).await?),
                _ => Err(format!("it could not be stored: HTTP {}, {}", response.code, response.body.text("/reason"))),
            });
        }
        Ok(updates)
    }

    /// For an object whose name is taken by one that has to stay, such as a ServiceAccount called `default`.
    async fn replacement(&self, create: &Request) -> Result<Request> {
        let (kind, mut object) = (&create.resource, create.body.clone().unwrap_or_default());
        if !kind.takes_unconditional_updates()
            && let Some(live) =
                self.stage.surveyor.session.admin().find(&kind.get(&create.namespace, object.name())).await?
        {
            object["metadata"]["resourceVersion"] = live.version().into();
        }
        Ok(kind.replace(object))
    }

    async fn remove_earlier_namesakes(&mut self, created: &[&Created<'_>]) -> Result<()> {
        let earlier = created.iter().filter(|one| self.stored_for_an_update.remove(&one.write.key()));
        let names = earlier.map(|one| (&one.request.resource, &one.request.namespace, &one.write.request.name));
        let (mut releases, mut deletes) = (Vec::new(), Vec::new());
        for (kind, namespace, name) in names.filter(|(.., name)| !name.is_empty()) {
            releases.push(kind.patch(namespace, name, PatchType::Merge, json!({"metadata": {"finalizers": null}})));
            deletes.push(kind.delete(namespace, name).with_option("gracePeriodSeconds", 0.into()));
        }
        self.stage.surveyor.store_all(&releases).await?;
        self.stage.surveyor.store_all(&deletes).await.map(drop)
    }

    /// Follows each workload down to its Pods and their claims.
    pub(super) async fn judge_offspring(&mut self, created: &[Created<'_>], rulings: &mut [Ruled]) -> Result<()> {
        let mut children =
            created.iter().flat_map(|one| offspring(one.object()).into_iter().map(|it| (one.at, it))).collect_vec();
        while !children.is_empty() {
            let (mut named, mut next) = (Vec::new(), Vec::new());
            for (at, (controller, child)) in children {
                let kind = self.stage.surveyor.session.discovery().of(&child);
                match kind.filter(|kind| self.enforcers.all.iter().any(|bound| names_a_write(bound, kind))) {
                    Some(kind) => {
                        named.push((at, kind.create(child.clone()), Write::creating(child, Some(controller))))
                    }
                    None => next.extend(offspring(&child).into_iter().map(|it| (at, it))),
                }
            }
            let made = self.judge_generation(&named, rulings).await?;
            next.extend(made.iter().flat_map(|one| offspring(one.object()).into_iter().map(|it| (one.at, it))));
            self.judge_updates(&made, rulings).await?;
            children = next;
        }
        Ok(())
    }

    /// Judges some controllers' creates, each for the ruling at a place. Gives those that went through.
    async fn judge_generation<'w>(
        &mut self,
        creates: &'w [(usize, Request, Write)],
        rulings: &mut [Ruled],
    ) -> Result<Vec<Created<'w>>> {
        let (asked, mut made) = (creates.iter().map(|(_, request, write)| write.asked(request)).collect(), Vec::new());
        for ((at, request, write), reply) in creates.iter().zip(self.ask(asked).await?) {
            let (ruled, child) =
                (&mut rulings[*at], self.enforcers.rule_on(request, &reply, self.unknowns(request, &reply)));
            if ruled.absorb(child) {
                let mut steady = reply.clone();
                forget_owner(&mut steady.body);
                ruled.result = self.result(request, &steady).or(ruled.result.take());
                (ruled.is_on_update, ruled.through) = (false, Some(request.resource.kind.clone()));
            }
            if reply.judgement.goes_through() {
                made.push(Created { at: *at, write, request: request.clone(), reply, is_offspring: true });
            }
        }
        Ok(made)
    }
}

/// An owner's uid and a Job's labels are new in each dry run.
fn forget_owner(child: &mut Value) {
    let uid = child.text("/metadata/ownerReferences/0/uid").to_owned();
    replace_texts(child, &|text| (text == uid).then(String::new));
    child.pointer_mut("/metadata/ownerReferences").map(Value::take);
}
