//! The programs, as a user runs them, against real local control planes.

#[path = "../support/mod.rs"]
mod support;

mod cache;
mod chain;
mod changes;
mod channels;
mod claim;
mod connecting;
mod controllers;
mod docs;
mod engines;
mod estate_bad_days;
mod estate_converges;
mod estate_grants;
mod estate_loses_nothing;
mod estate_model;
mod estate_replaces;
mod evidence;
mod existing;
mod explorer;
mod identities;
mod impact;
mod impact_is_sound;
mod import;
mod input;
mod mutation;
mod outcomes;
mod outputs;
mod overlap;
mod processes;
mod reasons;
mod refusals_need_their_enforcer;
mod released;
mod replays;
mod reports;
mod review;
mod sharing;
mod suites;
mod verdicts;
mod warm;
