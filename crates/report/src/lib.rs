//! Text, JSON, JUnit, HTML, Markdown and SARIF reports, made from a run's events alone.

mod coverage;
mod details;
mod explanation;
mod findings;
mod github;
mod html;
mod junit;
mod layout;
mod markdown;
mod provenance;
mod review;
mod run;
mod sarif;
mod step;
mod survey_text;
mod text;
mod workloads;

pub use github::{annotations, annotations_within};
pub use html::{HTML, html};
pub use junit::{JUNIT, junit};
pub use markdown::{MARKDOWN, markdown};
pub use run::Run;
pub use sarif::{SARIF, sarif};
pub use text::Text;
