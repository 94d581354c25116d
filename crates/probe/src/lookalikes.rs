//! Texts that a careless check takes for an allowed one.

use itertools::Itertools;

#[derive(Debug)]
pub(crate) struct Lookalikes {
    /// Texts that resemble nothing, or share only the top-level domain.
    pub strangers: Vec<String>,
    /// These resemble the allowed text, and mean something else.
    pub of_the_allowed: Vec<String>,
}

pub(crate) fn host_of(text: &str) -> Option<(&str, &str)> {
    let (host, rest) = text.split_at(text.find('/').unwrap_or(text.len()));
    (host.contains('.')
        && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        && host.ends_with(char::is_alphabetic))
    .then_some((host, rest))
}

/// `literals` are the texts that the policy compares with.
pub(crate) fn lookalikes(field: &str, allowed: &str, literals: &[&str]) -> Lookalikes {
    // Such as `/var/log`, which also begins `/var/logs`.
    let open_ended = literals.iter().filter(|it| it.contains('/') && !it.ends_with('/')).filter_map(|literal| {
        let rest = allowed
            .strip_prefix(literal)
            .filter(|rest| rest.starts_with('/') || rest.is_empty() && field != "image")?;
        Some(format!("{literal}-other{rest}"))
    });
    let mut found = Lookalikes { strangers: vec!["/stranger".into()], of_the_allowed: open_ended.collect() };
    if let Some((host, rest)) = host_of(allowed) {
        let labels = host.split('.').collect_vec();
        found.strangers = ["invalid", labels[labels.len() - 1]].map(|top| format!("stranger.{top}{rest}")).into();
        found.of_the_allowed.extend([
            format!("{host}.other.example{rest}"),
            format!("other{}{rest}", labels[labels.len() - 2..].join(".")),
            // An unescaped dot in a pattern matches anything.
            format!(
                "{}-{}{rest}",
                labels[..labels.len() - 1].join("."),
                [labels[labels.len() - 1], "example"].join(".")
            ),
        ]);
        if let [lower @ .., name, top] = &labels[..]
            && !lower.is_empty()
        {
            found.of_the_allowed.push(format!("{}-{name}.{top}{rest}", lower.join(".")));
        }
        found.of_the_allowed.extend((field == "image").then(|| format!("other.example/{allowed}")));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookalike_is_never_under_the_allowed_domain_or_folder() {
        let found = lookalikes("image", "eu.registry.corp/team/app:1", &["eu.registry.corp/team"]);
        assert_eq!(
            found.of_the_allowed[..3],
            [
                "eu.registry.corp/team-other/app:1",
                "eu.registry.corp.other.example/team/app:1",
                "otherregistry.corp/team/app:1"
            ]
        );
        assert!(lookalikes("path", "/var/log/app", &["/var/log/"]).of_the_allowed.is_empty());
    }
}
