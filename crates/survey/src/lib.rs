//! Answers with no claim. A source makes a timeline of writes, a replay has the server judge them, and `impact`,
//! `diff` and `matrix` report or compare the rulings.

mod diff;
mod impact;
mod matrix;
mod matrix_file;
mod policies;
mod replay;
mod sources;
mod stage;
mod timeline;

pub use diff::{Comparison, diff};
pub use impact::{Subjects, impact};
pub use matrix::{Grid, matrix};
pub use policies::Policies;
pub use sources::live::Live;
