//! Waiting for a condition, with a deadline.

use std::fmt;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

/// A wait whose deadline passed.
#[derive(Debug)]
pub struct TimedOut {
    awaited: String,
    limit: Duration,
}

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "waited {:?} for {}", self.limit, self.awaited)
    }
}

impl std::error::Error for TimedOut {}

/// Paces a loop that checks a condition: `while !done().await? { poll.again().await?; }`.
pub struct Poll {
    awaited: String,
    limit: Duration,
    started: Instant,
}

impl Poll {
    /// Starts the clock. `awaited` completes "waited for …".
    pub fn new(awaited: impl Into<String>, limit: Duration) -> Self {
        let awaited = awaited.into();
        tracing::info!(?limit, "waiting for {awaited}");
        Self { awaited, limit, started: Instant::now() }
    }

    /// Pauses before the next check, longer as the wait goes on, or fails at the deadline.
    pub async fn again(&self) -> Result<(), TimedOut> {
        self.again_after((self.started.elapsed() / 20).min(SHORTEST_PAUSE * 20)).await
    }

    /// As [`Self::again`], for a caller that knows when the next check is worth making.
    pub async fn again_after(&self, pause: Duration) -> Result<(), TimedOut> {
        let waited: Duration = self.started.elapsed();
        if waited >= self.limit {
            return Err(TimedOut { awaited: self.awaited.clone(), limit: self.limit });
        }
        tokio::time::sleep(pause.max(SHORTEST_PAUSE)).await;
        Ok(())
    }
}

impl Drop for Poll {
    fn drop(&mut self) {
        tracing::info!(elapsed = ?self.started.elapsed(), "waited for {}", self.awaited);
    }
}
