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
        let asks = format!("has(request.userInfo.extra) && '{}' in request.userInfo.extra", self.0);
        let expression = match mark {
            Some(mark) => format!("{asks} && request.userInfo.extra['{}'][0] == {}", self.0, Value::from(mark)),
            None => format!("!({asks})"),
        };
        add_condition(spec, &self.0, &expression);
    }
}

pub(crate) fn add_condition(spec: &mut Value, name: &str, expression: &str) {
    let condition = json!({"name": name, "expression": expression});
    spec["matchConditions"] = spec.list("/matchConditions").iter().cloned().chain([condition]).collect();
}
