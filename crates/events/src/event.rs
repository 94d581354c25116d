//! The events themselves.

use crate::fault::Fault;
use crate::findings::{Listing, MutantReport, ProbeReport};
use crate::reports::{ScenarioReport, StepReport};
use crate::surveys::Survey;

/// Something that happened. `job` tells apart scenarios that run at once.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each field is explained with its variant")]
pub enum Event {
    /// Slow work has begun.
    Progress(String),
    /// A scenario has its cluster, or has failed to get one. The report has no steps yet.
    Started { job: usize, scenario: Box<ScenarioReport> },
    /// A step has ended.
    Step { job: usize, step: Box<StepReport> },
    /// A scenario has ended.
    Finished { job: usize, scenario: Box<ScenarioReport> },
    /// Mutation has ended, with every mutant and the source that they were made from. `allows_misses` says that a
    /// missed one does not fail the run by itself.
    Mutated { mutants: Vec<MutantReport>, listings: Vec<Listing>, allows_misses: bool },
    /// Probing has ended, with every route that was tried.
    Probed(Vec<ProbeReport>),
    /// `impact`, `diff`, `matrix` or `import` has ended.
    Surveyed(Box<Survey>),
    /// Something is wrong with the run as a whole.
    Fault(Fault),
}

/// Where events go.
pub type Sink<'a> = &'a dyn Fn(Event);
