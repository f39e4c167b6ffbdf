//! Serves skillcell's skills over MCP and HTTP.
//!
//! A [`Gateway`] holds what the two share, and needs no async runtime.

pub mod auth;
mod caller;
mod calls;
mod drafts;
mod files;
mod gateway;
pub mod http;
mod jobs;
mod logs;
pub mod mcp;
mod monitor;
mod remote;
pub mod rollout;
mod slash;
mod traces;
mod util;
mod watch;

pub use caller::Caller;
pub use files::Files;
pub use gateway::{Change, Gateway, Invocation, Options};
pub use jobs::{JOB_LIFETIME, Job, Jobs, Progress, Status};
pub use logs::LogPrinter;
pub use traces::export_traces;
