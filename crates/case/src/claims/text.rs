//! `output`, `matches` and `notMatches`.

use std::borrow::Cow;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::Answer;
use crate::claim::{ActionKind, Claim, Finding, Topic};

fn text_of(answer: &Answer) -> Cow<'_, str> {
    if answer.text.is_empty() && answer.exit.is_none() { answer.body.to_string().into() } else { (&answer.text).into() }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
struct Pattern(#[schemars(with = "String")] Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let cause = |error: regex::Error| {
            format!("not a regular expression: {}", error.to_string().lines().last().unwrap_or_default())
        };
        Regex::new(&text).map(Self).map_err(cause)
    }
}

/// Text that a program's output, or an answer's JSON, must hold.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(extend("type" = ["string", "array"]))]
pub(crate) struct Output(Vec<String>);

impl Claim for Output {
    fn topic(&self) -> Topic {
        Topic::Text
    }

    fn flaw(&self, _: ActionKind) -> Option<String> {
        self.0.iter().any(String::is_empty).then(|| "every output holds the empty text; use `matches: ^$`".into())
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let text = text_of(answer);
        let instead = |part: &String| (!text.contains(part)).then(|| "does not say that".into());
        self.0.iter().map(|part| Finding::unless(format!("says \"{part}\""), instead(part))).collect()
    }
}

/// A regular expression that a program's output, or an answer's JSON, must match.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Matches(Pattern);

impl Claim for Matches {
    fn topic(&self) -> Topic {
        Topic::Text
    }

    fn flaw(&self, _: ActionKind) -> Option<String> {
        None
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let (Pattern(pattern), text) = (&self.0, text_of(answer));
        let wanted = format!("matches {pattern}");
        vec![match pattern.find(&text).map(|found| found.as_str().trim()) {
            // Anything beyond the pattern's own words could be part of a secret.
            Some(found) if pattern.as_str().replace('\\', "").contains(found) => {
                Finding::new(true, wanted, format!("says \"{found}\""))
            }
            Some(_) => Finding::unless(wanted, None),
            None => Finding::new(false, wanted, "no match"),
        }]
    }
}

/// A regular expression that a program's output, or an answer's JSON, must not match.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct NotMatches(Pattern);

impl Claim for NotMatches {
    fn topic(&self) -> Topic {
        Topic::Text
    }

    fn flaw(&self, _: ActionKind) -> Option<String> {
        None
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let (Pattern(pattern), text) = (&self.0, text_of(answer));
        let instead = pattern.find(&text).map(|found| format!("has \"{}\"", found.as_str()));
        vec![Finding::unless(format!("has nothing like {pattern}"), instead)]
    }
}
