//! What every thread needs.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// As much as the main thread has, since schemas are compiled and checked recursively.
pub const STACK_BYTES: usize = 8 << 20;

/// For a lock that guards nothing which a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
