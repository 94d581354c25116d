//! Where something is written.

use fencecheck_manifest::Position;
use serde::Serialize;

/// A line of a file.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Place {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The line's text.
    #[serde(skip)]
    pub excerpt: String,
}

impl From<&Position> for Place {
    fn from(at: &Position) -> Self {
        Self { file: at.source.name.clone(), line: at.line(), excerpt: at.excerpt() }
    }
}
