//! Thread pools, and what a long computation needs to know about where it runs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result, ensure};
use crate::simd::SimdLevel;

/// Stops a fit or a prediction from another thread. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Makes the calls that were given this flag return [`Error::Interrupted`] promptly.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// How a computation runs. Nothing in it changes the result.
#[derive(Clone, Debug, Default)]
pub(crate) struct Runtime {
    pub simd: SimdLevel,
    pub interrupt: Interrupt,
}

pub(crate) const MAX_THREADS: usize = 1024;

/// Pools that no call is using, with the process that started them.
static IDLE_POOLS: Mutex<Vec<(u32, ThreadPool)>> = Mutex::new(Vec::new());
const MAX_IDLE_THREADS_PER_CPU: usize = 4;
static CPUS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Runs `work` on a pool of `threads` threads; 0 means the CPUs that this process may use.
///
/// A call has its pool to itself, so a callback that waits for a prediction cannot deadlock.
pub(crate) fn with_threads<T: Send>(
    threads: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    ensure!(
        threads <= MAX_THREADS,
        Parameter,
        "{threads} threads are too many; the most is {MAX_THREADS}"
    );
    let threads = if threads == 0 { *CPUS } else { threads };
    let pool = match take_idle_pool(threads) {
        Some(pool) => pool,
        None => ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("glasswood-{index}"))
            .stack_size(8 << 20)
            .build()
            .map_err(|error| Error::Threads(error.to_string()))?,
    };
    let result = pool.install(work);
    if let Ok(mut idle) = IDLE_POOLS.try_lock() {
        while idle.iter().map(|(_, pool)| pool.current_num_threads()).sum::<usize>()
            > MAX_IDLE_THREADS_PER_CPU * *CPUS
        {
            idle.remove(0);
        }
        idle.push((std::process::id(), pool));
    }
    result
}

/// The same, but with 0 threads, calls that overlap share the CPUs. A query engine makes a call on
/// each of its threads, and would otherwise run the square of their number.
pub(crate) fn sharing_threads<T: Send>(
    threads: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            CALLS.fetch_sub(1, Ordering::Relaxed);
        }
    }
    let (calls, _counted) = (CALLS.fetch_add(1, Ordering::Relaxed) + 1, Counted);
    // Few different sizes, so that idle pools are found again.
    let share = (*CPUS / calls.next_power_of_two()).max(1);
    with_threads(if threads == 0 { share } else { threads }, work)
}

fn take_idle_pool(threads: usize) -> Option<ThreadPool> {
    // Never wait for the lock: after a fork, its holder may not exist.
    let mut idle = IDLE_POOLS.try_lock().ok()?;
    // Nor do the threads of an inherited pool, so it can be neither used nor shut down.
    let process = std::process::id();
    idle.extract_if(.., |(owner, _)| *owner != process).for_each(std::mem::forget);
    let at = idle.iter().position(|(_, pool)| pool.current_num_threads() == threads)?;
    Some(idle.remove(at).1)
}

/// Whether a job offered now is likely to be taken: those offered before it all were.
pub(crate) fn has_idle_thread() -> bool {
    rayon::current_num_threads() > 1
        && rayon_core::current_thread_has_pending_tasks() == Some(false)
}

/// A value for each thread of the current pool, dropped with its owner.
pub(crate) struct PerThread<T>(Vec<OwnCacheLine<Mutex<T>>>);

#[repr(align(128))]
struct OwnCacheLine<T>(T);

impl<T: Default> PerThread<T> {
    pub fn new() -> Self {
        PerThread(
            (0..rayon::current_num_threads()).map(|_| OwnCacheLine(Mutex::default())).collect(),
        )
    }

    /// This thread's value. Release it before calling Rayon, which may run another job here.
    pub fn get(&self) -> MutexGuard<'_, T> {
        lock(&self.0[rayon::current_thread_index().unwrap_or(0)].0)
    }
}

/// Locks without regard to poison: the panic behind it is already ending the call.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
