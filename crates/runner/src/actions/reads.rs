//! `get` and `list`, and the repetition of any read.

use anyhow::Result;
use fencecheck_api::{Poll, Request};
use fencecheck_scenario::{Collection, Verb};
use serde_json::Value;

use super::Doing;
use super::writes::ensure_server_is_well;
use crate::in_force::{Need, is_helper};
use crate::{Answer, Observation, Session, Sort, kubectl_command, repeat};

impl Session<'_> {
    pub(super) async fn read(&mut self, doing: Doing<'_>) -> Result<Observation> {
        self.plane.settle(Need::Access, doing.is_admin()).await?;
        let poll: Poll = Poll::new("", doing.spec.patience().unwrap_or_default());
        loop {
            let mut observation: Observation = match doing.spec.verb() {
                Verb::Get(target) => {
                    let (kind, name) = self.locate(&target.object).await?;
                    let request: Request = kind.get(doing.namespace(&target.namespace), name);
                    self.look(doing, request.with_subresource(doing.subresource(&target.subresource))).await?
                }
                Verb::List(collection) => {
                    let request: Request = self.collection(doing, collection).await?;
                    self.look(doing, request).await?
                }
                Verb::Can(can) => self.review(doing, can).await?,
                _ => unreachable!("only reads come here"),
            };
            if observation.held || poll.again().await.is_err() {
                if let Some(patience) = doing.spec.patience().filter(|_| !observation.held) {
                    observation.expected += &format!(", within {patience:?}");
                }
                return Ok(observation);
            }
        }
    }

    /// The list request for a collection.
    pub(super) async fn collection(&mut self, doing: Doing<'_>, collection: &Collection) -> Result<Request> {
        let namespace: &str = if collection.all_namespaces { "" } else { doing.namespace(&collection.namespace) };
        let request: Request = self.plane.kind_named(&collection.kind).await?.list(namespace);
        Ok(request
            .with_query("labelSelector", &collection.selector)
            .with_query("fieldSelector", &collection.field_selector))
    }

    async fn look(&mut self, doing: Doing<'_>, request: Request) -> Result<Observation> {
        let response = doing.actor.api.send(&request).await?;
        ensure_server_is_well(&request, &response)?;
        let mut answer: Answer = Answer::of(&request, response);
        if let Some(Value::Array(items)) = answer.body.get_mut("items").filter(|_| request.name.is_empty()) {
            items.retain(|item| !is_helper(item));
        }
        if request.resource.full_name() == "secrets" {
            self.secrets.add_values_of(&answer.body);
        }
        let command: String = kubectl_command(&request, doing.impersonated());
        Ok(self.observe(doing, Sort::Read, repeat::describe(&request), command, &answer))
    }
}
