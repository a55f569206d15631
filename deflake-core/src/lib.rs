//! Tells whether a change broke a test or the test is flaky.
//!
//! Modules import only from those listed before them: [`model`], [`config`], [`cargo`], [`git`], [`change`],
//! [`probes`], [`results`], [`run`], [`classify`], [`store`], [`report`], [`health`], [`notify`], [`session`].
//! The library prints nothing: it emits [`model::Event`]s.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod cargo;
pub mod change;
pub mod classify;
pub mod config;
pub mod git;
pub mod health;
pub mod machine;
pub mod model;
pub mod notify;
pub mod probes;
pub mod report;
pub mod results;
pub mod run;
pub mod session;
pub mod store;
