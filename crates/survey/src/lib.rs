//! Answers with no claim. A source makes a timeline of writes, a replay has the server judge them, and `impact`,
//! `diff` and `matrix` report or compare the rulings.

mod diff;
mod disputed;
mod doubt;
mod edited;
mod engines;
mod impact;
mod matrix;
mod matrix_file;
mod pod_security;
mod policies;
mod rego;
mod replay;
mod ruled;
mod sources;
mod stage;
mod tally;
mod timeline;
mod undecided;
mod untold;

pub use diff::{Comparison, diff};
pub use impact::{Subjects, impact};
pub use matrix::{Grid, matrix};
pub use matrix_file::GRID;
pub use pod_security::{Level, PodSecuritySide, diff_pod_security};
pub use policies::{Policies, manifests_of_policies};
pub use sources::live::Live;
