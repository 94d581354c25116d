//! Takes actions in order, and sends each run of independent dry runs side by side.

use std::collections::VecDeque;

use anyhow::Result;
use fencecheck_events::Observation;
use fencecheck_scenario::Action;

use crate::actions::{perform, perform_together};
use crate::hook::Hook;
use crate::session::Session;

/// Bounds the answers that are held at once, and the work that a failed step wastes.
const MOST_AT_ONCE: usize = 500;

pub(crate) struct Agenda<'a> {
    /// The actions that have not been started.
    waiting: VecDeque<&'a Action>,
    /// The results of those that were done ahead of their turn.
    done: VecDeque<Result<Vec<Observation>>>,
}

impl<'a> Agenda<'a> {
    pub(crate) fn new(actions: impl IntoIterator<Item = &'a Action>) -> Self {
        Self { waiting: actions.into_iter().collect(), done: VecDeque::new() }
    }

    /// What the next action came to.
    pub(crate) async fn next(&mut self, session: &mut Session<'_>, hook: &mut impl Hook) -> Result<Vec<Observation>> {
        if self.done.is_empty() {
            let independent: Vec<_> =
                self.waiting.iter().copied().take(MOST_AT_ONCE).take_while(|it| it.is_independent()).collect();
            self.done = match self.waiting.front() {
                Some(_) if independent.len() > 1 => perform_together(session, &independent, hook).await.into(),
                Some(action) => [perform(session, action, hook).await].into(),
                None => VecDeque::new(),
            };
            self.waiting.drain(..self.done.len());
        }
        self.done.pop_front().expect("no more is asked for than was given")
    }

    /// Passes over the next action.
    pub(crate) fn skip(&mut self) {
        if self.done.pop_front().is_none() {
            self.waiting.pop_front();
        }
    }
}
