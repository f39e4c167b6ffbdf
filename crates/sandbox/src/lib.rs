//! Linux confinement. Takes a resolved [`Plan`] and runs a program under it: once in a [`Cell`], or for many
//! calls in a [`WarmCell`].
//!
//! This crate knows nothing of skills or JSON, and holds all of skillcell's `unsafe`.

#![allow(unsafe_code)]

#[cfg(not(all(target_os = "linux", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("skillcell runs only on Linux, on x86-64 or aarch64");

mod cancel;
mod cell;
mod cgroup;
mod channel;
mod connect;
mod cores;
mod denials;
mod error;
mod finished;
mod host;
mod init;
mod inside;
mod isolation;
mod landlock;
mod layer;
mod mediate;
mod observe;
pub mod os;
mod outside;
mod plan;
pub mod remedies;
mod resolve;
mod scratch;
mod script;
mod seccomp;
mod skeleton;
mod starter;
mod streams;
mod supervise;
mod system;
mod timer;
mod tree;
mod trial;
mod usage;
mod warm;

pub use cancel::Cancel;
pub use cell::Cell;
pub use cgroup::{NoCgroup, delegated_cgroup};
pub use denials::Denial;
pub use error::Error;
pub use finished::{Call, End, Finished, Resource};
pub use host::{Container, Host, Landlock};
pub use isolation::Isolation;
pub use mediate::STORAGE_PREFIX;
pub use outside::{Outside, Route};
pub use plan::{Access, Limits, Node, OWN_FOLDER, Plan, Process, View};
pub use resolve::{Resolved, resolve};
pub use scratch::Scratch;
pub use starter::{serve_if_helper, start_helper};
pub use system::{KERNEL_FOLDERS, PROGRAM_FOLDERS, SCRATCH_FOLDERS, system_view};
pub use trial::{Protection, Verdict};
pub use warm::{Style, WarmCell};
