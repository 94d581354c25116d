//! Text, JSON, JUnit, HTML and Markdown reports, made from a run's events alone.

mod details;
mod findings;
mod github;
mod html;
mod junit;
mod layout;
mod markdown;
mod run;
mod step;
mod survey_text;
mod text;

pub use github::{annotations, annotations_within};
pub use html::html;
pub use junit::junit;
pub use markdown::markdown;
pub use run::Run;
pub use text::Text;
