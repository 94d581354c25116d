//! Where writes come from. Each source makes a timeline.

pub(crate) mod audit_log;
pub(crate) mod explorer;
pub(crate) mod live;
pub(crate) mod manifests;
pub(crate) mod scenarios;
