//! Text, JSON, JUnit and HTML reports, made from a run's events alone.

mod details;
mod github;
mod html;
mod junit;
mod layout;
mod run;
mod step;
mod text;

pub use github::annotations;
pub use html::html;
pub use junit::junit;
pub use run::Run;
pub use text::Text;
