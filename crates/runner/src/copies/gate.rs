//! Lets a request choose which copies of a policy judge it, by carrying an impersonation extra.

use fencecheck_api::Object;
use fencecheck_identity::User;
use serde_json::{Value, json};

/// The impersonation extra that chooses among copies.
pub struct Gate(String);

impl Gate {
    /// A gate of its own for each number.
    pub fn new(number: usize) -> Self {
        Self(format!("fencecheck-gate-{number}"))
    }

    /// `user`, asking for the copies with this mark.
    pub fn ask(&self, user: &User, mark: &str) -> User {
        let mut user = user.clone();
        user.extra.insert(self.0.clone(), vec![mark.into()]);
        user
    }

    /// Makes a policy's spec judge only the requests that ask for `mark`, or with `None` only those that ask for none.
    pub fn fit(&self, spec: &mut Value, mark: Option<&str>) {
        let expression = match mark {
            Some(mark) => format!("{} && {}", self.is_asked(), self.is_asked_for(mark)),
            None => format!("!({})", self.is_asked()),
        };
        add_condition(spec, &self.0, &expression);
    }

    /// Makes it judge only the requests that ask for one of some marks.
    pub fn fit_any(&self, spec: &mut Value, marks: &[String]) {
        add_condition(
            spec,
            &self.0,
            &format!("{} && {} in {}", self.is_asked(), self.asked_mark(), Value::from(marks)),
        );
    }

    /// The expression that stands for the one whose mark a request asks for. Behind [`Self::fit_any`], one does.
    pub fn choice(&self, mut by_mark: impl Iterator<Item = (String, String)>) -> String {
        let (_, otherwise) = by_mark.next().unwrap_or_default();
        let tests = by_mark.map(|(mark, expression)| format!("{} ? ({expression}) : ", self.is_asked_for(&mark)));
        format!("{}({otherwise})", tests.collect::<String>())
    }

    /// Makes a spec read as it did before [`Self::fit`].
    pub(crate) fn remove(&self, spec: &mut Value) {
        remove_condition(spec, &self.0);
    }

    /// Makes it judge every request but those that ask for another mark.
    pub(crate) fn fit_open(&self, spec: &mut Value, mark: &str) {
        add_condition(spec, &self.0, &format!("!({}) || {}", self.is_asked(), self.is_asked_for(mark)));
    }

    fn is_asked(&self) -> String {
        format!("has(request.userInfo.extra) && '{}' in request.userInfo.extra", self.0)
    }

    fn is_asked_for(&self, mark: &str) -> String {
        format!("{} == {}", self.asked_mark(), Value::from(mark))
    }

    fn asked_mark(&self) -> String {
        format!("request.userInfo.extra['{}'][0]", self.0)
    }
}

/// A spec of the wrong shape stays as it is, for the server to reject.
pub(crate) fn add_condition(spec: &mut Value, name: &str, expression: &str) {
    if !spec.is_object() || !matches!(spec["matchConditions"], Value::Null | Value::Array(_)) {
        return;
    }
    let condition = json!({"name": name, "expression": expression});
    spec["matchConditions"] = spec.list("/matchConditions").iter().cloned().chain([condition]).collect();
}

pub(crate) fn remove_condition(spec: &mut Value, name: &str) {
    if let Some(Value::Array(conditions)) = spec.get_mut("matchConditions") {
        conditions.retain(|condition| condition["name"] != name);
        if conditions.is_empty() {
            spec.as_object_mut().map(|spec| spec.shift_remove("matchConditions"));
        }
    }
}
