//! The problems that one check finds.

use std::collections::HashSet;
use std::fmt;
use std::hash::BuildHasher;

use crate::source::Problem;

const MOST_KEPT: usize = 20;

/// The first twenty problems in source order, and how many more there are.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    kept: Vec<Problem>,
    /// A hash of each problem, so that it counts once.
    seen: HashSet<u64>,
    /// Those that another list had only counted.
    counted_elsewhere: usize,
}

fn order(problem: &Problem) -> Option<(&str, usize)> {
    problem.at.as_ref().map(|at| (at.source.name.as_str(), at.range.start))
}

impl Problems {
    /// Records a problem once.
    pub fn add(&mut self, problem: Problem) {
        if self.seen.insert(self.seen.hasher().hash_one((order(&problem), &problem.message))) {
            self.kept.insert(self.kept.partition_point(|kept| order(kept) <= order(&problem)), problem);
            self.kept.truncate(MOST_KEPT);
        }
    }

    /// Records another list's problems, each as `amend` returns it.
    pub fn absorb(&mut self, other: Self, amend: impl Fn(Problem) -> Problem) {
        self.counted_elsewhere += other.left_out();
        other.kept.into_iter().for_each(|problem| self.add(amend(problem)));
    }

    /// The problems that are shown.
    pub fn kept(&self) -> &[Problem] {
        &self.kept
    }

    /// Whether a problem later in the source would only be counted, so that a costly hint is wasted on it.
    pub fn is_full(&self) -> bool {
        self.kept.len() == MOST_KEPT
    }

    fn left_out(&self) -> usize {
        self.seen.len() - self.kept.len() + self.counted_elsewhere
    }

    /// The line that says how many are not shown.
    pub fn remainder(&self) -> Option<String> {
        (self.left_out() > 0)
            .then(|| format!("and {} more; {} errors in all", self.left_out(), self.left_out() + self.kept.len()))
    }

    /// The value, or `None` with its problem recorded.
    pub fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    /// `value` when nothing was recorded, and otherwise the problems.
    pub fn or<T>(self, value: Option<T>) -> Result<T, Self> {
        value.filter(|_| self.kept.is_empty()).ok_or(self)
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        let mut problems = Self::default();
        problems.add(problem);
        problems
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kept.iter().map(Problem::to_string).chain(self.remainder()).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}
