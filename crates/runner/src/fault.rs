//! Sorts errors by whose fault they are.

use fencecheck_cluster::BadSetting;
use fencecheck_events::{Exit, Fault, Place};
use fencecheck_manifest::{Position, Problem, Problems};

/// Bad input is a [`Problem`] or a [`BadSetting`]. Every other error means that the test could not be run.
pub fn faults_in(error: &anyhow::Error) -> Vec<Fault> {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return vec![fault.clone()];
    }
    let bad = |problem: &Problem| Fault {
        place: problem.at.as_ref().map(|at| Place { excerpt: String::new(), ..at.into() }),
        ..Fault::new(Exit::BadInput, problem.to_string())
    };
    match (error.downcast_ref::<Problem>(), error.downcast_ref::<Problems>()) {
        (Some(problem), _) => vec![bad(problem)],
        (_, Some(problems)) => problems
            .kept()
            .iter()
            .map(bad)
            .chain(problems.remainder().map(|line| Fault::new(Exit::BadInput, line)))
            .collect(),
        _ if error.is::<BadSetting>() => vec![Fault::new(Exit::BadInput, format!("{error:#}"))],
        _ => vec![Fault::new(Exit::CouldNotTest, format!("{error:#}"))],
    }
}

/// The faults in an error, as one.
pub fn fault_of(error: anyhow::Error) -> Fault {
    let join = |all: Fault, next: Fault| Fault { message: all.message + "\n" + &next.message, ..all };
    faults_in(&error).into_iter().reduce(join).unwrap_or_else(|| Fault::new(Exit::BadInput, "bad input"))
}

/// Gives a problem that has no position this one.
pub(crate) fn placed(error: anyhow::Error, at: &Position) -> anyhow::Error {
    error.downcast::<Problem>().map_or_else(|other| other, |problem| problem.or_at(at).into())
}
