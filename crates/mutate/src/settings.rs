//! The choices of one `mutate` command.

use std::path::PathBuf;

/// What to mutate, and how.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The policies to mutate. Empty for all.
    pub policies: Vec<String>,
    /// The file that accepts missed mutants.
    pub accept: Option<PathBuf>,
    /// Runs every mutant by itself.
    pub plain: bool,
    /// Searches for the case that catches each missed mutant.
    pub searches: bool,
    /// Adds those cases to the scenarios.
    pub writes_cases: bool,
    /// The percentage that each policy must reach, in place of having no miss.
    pub min_score: Option<u8>,
    /// The file of known misses.
    pub baseline: Option<PathBuf>,
    /// Where to write that file.
    pub new_baseline: Option<PathBuf>,
}
