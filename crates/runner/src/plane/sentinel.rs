//! A mechanism's marker on a server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fencecheck_api::{Api, Object, Poll, Request, Resource};
use fencecheck_case::{MUTATING_POLICY, Marker, Mechanism, split_warning};
use serde_json::{Value, json};

use crate::copies::add_condition;
use crate::helper::{DEADLINE, Helper, unique_name};

/// The API server reloads its policies once a second, and a question costs it about as much as a case.
/// So we ask often only around the moment at which a reload is due.
#[derive(Default)]
pub(crate) struct Rhythm {
    last_reload: Option<Instant>,
}

impl Rhythm {
    fn pause(since_reload: Duration) -> Duration {
        Duration::from_millis(match u64::from(since_reload.subsec_millis()) {
            into @ 60..960 => (970 - into).min(150),
            _ => 10,
        })
    }
}

pub(crate) struct Sentinel {
    pub helper: Helper,
    questions: Vec<Request>,
}

impl Sentinel {
    /// `kinds` are those that the server has of the mechanism's.
    pub(crate) async fn plant(admin: &Api, mechanism: &dyn Mechanism, kinds: &[Resource]) -> Result<Self> {
        let name = unique_name("reload");
        let Marker { objects, questions } = mechanism.marker(&name, kinds);
        Ok(Self { helper: Helper::install(admin, name, objects).await?, questions })
    }

    /// A mutating marker that answers only once its cache of params holds this one.
    pub(crate) async fn plant_for_param(
        admin: &Api,
        kinds: &[Resource],
        param_kind: &Value,
        param: &Value,
    ) -> Result<Self> {
        let name = unique_name("params");
        let Marker { mut objects, questions } = MUTATING_POLICY.marker(&name, kinds);
        if let [(_, policy), (_, binding)] = &mut objects[..] {
            policy["spec"]["paramKind"] = param_kind.clone();
            add_condition(&mut policy["spec"], "param", &format!("params.metadata.uid == {}", json!(param.uid())));
            binding["spec"]["paramRef"] = json!({
                "name": param.name(), "namespace": param["metadata"]["namespace"], "parameterNotFoundAction": "Allow",
            });
        }
        Ok(Self { helper: Helper::install(admin, name, objects).await?, questions })
    }

    /// Once it has answered, every earlier change of its mechanism is in force.
    pub(crate) async fn await_answer(&self, admin: &Api, rhythm: &mut Rhythm) -> Result<()> {
        let mut has_waited = false;
        let poll = Poll::new(format!("the API server to load its {}", self.helper.kinds[0].plural), DEADLINE);
        loop {
            let mut answer = String::new();
            for question in &self.questions {
                let response = admin.send(question).await?;
                if Marker::is_heard(&self.helper.name, &response) {
                    rhythm.last_reload = has_waited.then(Instant::now).or(rhythm.last_reload);
                    return Ok(());
                }
                // The next question is for when something else has refused this one.
                answer = response.to_string();
                if response.is_success() {
                    break;
                }
            }
            let paused = match rhythm.last_reload {
                Some(at) => poll.again_after(Rhythm::pause(at.elapsed())).await,
                None => poll.again().await,
            };
            paused.with_context(|| format!("a dry run got no warning, but {answer}"))?;
            has_waited = true;
        }
    }

    /// Whether admission sees a namespace at this version. Only a validating policy's marker can tell.
    pub(crate) async fn sees(&self, admin: &Api, namespace: &str, version: &str) -> Result<bool> {
        let mut lease = self.questions[0].body.clone().unwrap_or_default();
        lease["metadata"]["namespace"] = namespace.into();
        let response = admin.send(&self.questions[0].resource.create(lease).dry()).await?;
        let name = self.helper.name.as_str();
        Ok(response.warnings.iter().any(|warning| split_warning(warning) == Some([name, name, version])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reload_that_is_on_time_is_seen_at_once_with_few_questions() {
        let mut asked = vec![Duration::from_millis(100)];
        while let Some(last) = asked.last().copied().filter(|it| *it < Duration::from_millis(1005)) {
            asked.push(last + Rhythm::pause(last));
        }
        assert!(asked.len() <= 12 && asked[asked.len() - 1] <= Duration::from_millis(1015), "{asked:?}");
    }
}
