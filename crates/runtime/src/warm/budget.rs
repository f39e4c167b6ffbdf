//! How much memory and how many descriptors warm cells may hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

const MAX_DEFAULT_BYTES: u64 = 2 << 30;
/// The namespaces, mounts and first process of a cell.
pub(super) const KERNEL_BYTES: u64 = 1 << 20;
/// A cell holds 16, and as many again are left for connections and cold calls.
const DESCRIPTORS_A_CELL: u64 = 32;

pub(super) struct Budget {
    limit: u64,
    bytes: AtomicU64,
    cells: AtomicU64,
}

/// One cell's part of the budget.
pub(super) struct Claim {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub fn new(limit: Option<u64>) -> Arc<Self> {
        let limit = limit.unwrap_or_else(|| MAX_DEFAULT_BYTES.min(skillcell_sandbox::os::memory_bytes() / 8));
        Arc::new(Self { limit, bytes: 0.into(), cells: 0.into() })
    }

    pub fn claim(self: &Arc<Self>, bytes: u64) -> Option<Claim> {
        let has_descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / DESCRIPTORS_A_CELL;
        let cells = self.cells.fetch_add(1, Relaxed) + 1;
        let used = self.bytes.fetch_add(bytes, Relaxed) + bytes;
        Some(Claim { budget: self.clone(), bytes }).filter(|_| used <= self.limit && cells <= has_descriptors)
    }

    pub fn is_exceeded(&self) -> bool {
        self.bytes.load(Relaxed) > self.limit
    }
}

impl Claim {
    pub fn resize(&mut self, bytes: u64) {
        self.budget.bytes.fetch_add(bytes, Relaxed);
        self.budget.bytes.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.resize(0);
        self.budget.cells.fetch_sub(1, Relaxed);
    }
}
