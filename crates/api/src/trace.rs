//! Shows each wait and request when `RUST_LOG` asks for them.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// `RUST_LOG=info` shows the waits and `debug` the requests too. Other crates stay silent, as they may log credentials.
pub fn trace_to_stderr() {
    let Some(targets) = std::env::var("RUST_LOG").ok().and_then(|text| text.parse::<Targets>().ok()) else { return };
    let is_ours = tracing_subscriber::filter::filter_fn(|metadata| metadata.target().starts_with("fencecheck"));
    let format =
        tracing_subscriber::fmt::layer().with_timer(tracing_subscriber::fmt::time::uptime()).with_target(false);
    tracing_subscriber::registry().with(targets).with(is_ours).with(format.with_writer(std::io::stderr)).init();
}
