//! Bounds the memory that input can take.

use crate::source::{Problem, Source};

/// The most keys, scalars, lists and mappings in one file, and in all the files of a scenario or a root.
pub(crate) const MAX_VALUES: usize = 2_000_000;
/// Text weighs as much as the values that would fill the same memory.
pub(crate) const BYTES_PER_VALUE: usize = 128;

/// Counts the values of several files that are held together.
#[derive(Debug, Default)]
pub struct Allowance {
    used: usize,
}

impl Allowance {
    /// Counts a source that has been parsed.
    pub fn charge_for(&mut self, source: &Source) -> Result<(), Problem> {
        let values = source.values.get().copied().unwrap_or_default().max(source.text.len() / BYTES_PER_VALUE);
        self.charge(values).map_err(|problem| Problem::new(format!("{}: {problem}", source.name)))
    }

    /// Counts values.
    pub fn charge(&mut self, values: usize) -> Result<(), Problem> {
        self.used += values;
        if self.is_spent() {
            return Err(Problem::new(format!(
                "with this the input is over the limit of {MAX_VALUES} values; split it"
            )));
        }
        Ok(())
    }

    /// Whether the limit has been passed.
    pub fn is_spent(&self) -> bool {
        self.used > MAX_VALUES
    }
}
