//! Spreads work over the cores.

use crate::STACK_BYTES;

/// With fewer items than this for each, another thread costs more than it saves.
const ITEMS_PER_THREAD: usize = 32;

/// The results are in the order of `items`.
pub(super) fn on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let work_on = |items: &[T]| items.iter().map(&work).collect::<Vec<_>>();
    if items.len() < 2 * ITEMS_PER_THREAD {
        return work_on(items);
    }
    let mut shares = items.chunks(items.len().div_ceil(*crate::CORES).max(ITEMS_PER_THREAD));
    let own = shares.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let start =
            |share| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work_on(share));
        let helpers: Vec<_> = shares.map(|share| (share, start(share))).collect();
        let mut results = work_on(own);
        for (share, helper) in helpers {
            results.extend(helper.ok().and_then(|helper| helper.join().ok()).unwrap_or_else(|| work_on(share)));
        }
        results
    })
}
