//! Measures a call's memory from outside, as its limit counts it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::usage::field;

const INTERVAL: Duration = Duration::from_millis(1);

/// The most bytes that the programs in the cold cells of `call` held at once. `None` if none was ever seen running.
pub fn with_peak_memory<T>(call: impl FnOnce() -> T) -> (T, Option<u64>) {
    let thread = Path::new("/proc/thread-self").canonicalize().unwrap_or_default();
    let own_command = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0;
            while !is_over.load(Relaxed) {
                let began = Instant::now();
                peak = peak.max(sample(&thread, &own_command));
                std::thread::park_timeout(INTERVAL.max(began.elapsed() * 4));
            }
            peak
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
        is_over.store(true, Relaxed);
        sampler.thread().unpark();
        let peak = sampler.join().ok().filter(|peak| *peak > 0);
        (outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)), peak)
    })
}

fn children(thread: &Path) -> Vec<PathBuf> {
    let list = std::fs::read_to_string(thread.join("children")).unwrap_or_default();
    list.split_whitespace().map(|pid| Path::new("/proc").join(pid)).collect()
}

fn sample(thread: &Path, own_command: &[u8]) -> u64 {
    let mut pending: Vec<_> = children(thread).into_iter().map(|process| (process, None)).collect();
    let (mut sum, mut highest) = (0, 0);
    while let Some((process, parents)) = pending.pop() {
        // Until it starts its program, a process of the cell is a copy of ours.
        let is_ours = std::fs::read(process.join("cmdline")).is_ok_and(|command| command == own_command);
        let status = String::from_utf8_lossy(&std::fs::read(process.join("status")).unwrap_or_default()).into_owned();
        let bytes = |name: &str| field(&status, name).unwrap_or(0) << 10;
        // A new fork shows its parent's memory as its own.
        let size = Some(bytes("VmSize:"));
        if !is_ours && size != parents {
            sum += ["RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:"].map(bytes).iter().sum::<u64>();
            // The kernel's own mark catches a peak between two samples.
            highest = highest.max(bytes("VmHWM:").saturating_sub(bytes("RssFile:")));
        }
        let threads = process.join("task").read_dir().into_iter().flatten().flatten();
        pending.extend(threads.flat_map(|thread| children(&thread.path())).map(|child| (child, size)));
    }
    sum.max(highest)
}
