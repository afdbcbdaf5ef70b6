//! Threads, memory limits, cancellation and progress. None of them affects a result.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result, ensure};
use crate::memory::{query_address_space, query_available_memory};
use crate::terms::{COMPONENTS, THREADS};

const MAX_THREADS: usize = 1024;
const OBSERVER_INTERVAL: Duration = Duration::from_millis(50);
/// Below this many multiply-adds, waking the threads costs more than they save.
const MIN_PARALLEL_MULTIPLY_ADDS: f64 = 4e6;

/// The progress of a fit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The current stage, such as `"tuning"` or `"training"`.
    pub stage: &'static str,
    /// The number of finished steps of this stage.
    pub done: usize,
    /// The maximum number of steps of this stage.
    pub total: usize,
}

type Observer = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync;

/// Sends a serialised setup and its tasks to worker processes, and returns their results in task
/// order.
pub(crate) type Workers = dyn Fn(Vec<u8>, Vec<Vec<u8>>, &Job) -> Result<Vec<Vec<u8>>> + Send + Sync;

/// The resources that fits and predictions may use. They never change a result.
///
/// ```
/// # use std::ops::ControlFlow;
/// let runtime = probsvm::Runtime::new().threads(1).observer(|progress| {
///     eprintln!("{}: {} of {}", progress.stage, progress.done, progress.total);
///     ControlFlow::Continue(())
/// });
/// let x = ndarray::array![[0.0], [2.0]];
/// let gamma = runtime.install(|| probsvm::estimate_gamma(&x, probsvm::GammaRule::Median))?;
/// assert_eq!(gamma, 0.25);
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Runtime {
    threads: Option<usize>,
    memory_limit: Option<usize>,
    observer: Option<Arc<Observer>>,
    workers: Option<Arc<Workers>>,
}

thread_local! {
    static INSTALLED: RefCell<Runtime> = RefCell::default();
}

impl Runtime {
    /// All cores, within `OMP_NUM_THREADS` if that is set, and half of the available memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of threads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The bytes that a fit may use for kernel, solver state and model.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Called on the calling thread every 50 ms. `Break` ends the work with [`Error::Cancelled`].
    pub fn observer(
        self,
        observer: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Worker processes that solve the all-in-one SVMs.
    #[cfg(feature = "python")]
    pub(crate) fn workers(self, workers: Arc<Workers>) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Applies these settings to every call into this crate that `work` makes on this thread.
    pub fn install<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Runtime);
        impl Drop for Restore {
            fn drop(&mut self) {
                INSTALLED.set(std::mem::take(&mut self.0));
            }
        }
        let _restore = Restore(INSTALLED.replace(self.clone()));
        work()
    }
}

/// The state that the threads of one running call share.
#[derive(Default)]
pub(crate) struct Job {
    cancelled: AtomicBool,
    progress: Mutex<Progress>,
    memory_limit: Option<usize>,
    available_memory: OnceLock<usize>,
    pub workers: Option<Arc<Workers>>,
}

impl Job {
    /// Runs `work`, whose estimated cost is `multiply_adds`, on the installed runtime.
    pub fn run<R: Send>(
        multiply_adds: f64,
        work: impl FnOnce(&Job) -> Result<R> + Send,
    ) -> Result<R> {
        let runtime = INSTALLED.with_borrow(Runtime::clone);
        let job =
            Job { memory_limit: runtime.memory_limit, workers: runtime.workers, ..Job::default() };
        if multiply_adds < MIN_PARALLEL_MULTIPLY_ADDS {
            return work(&job);
        }
        let pool =
            get_pool(runtime.threads.unwrap_or_else(default_threads), job.workers.is_some())?;
        let Some(observer) = runtime.observer else {
            return pool.install(|| work(&job));
        };
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            let job = &job;
            scope.spawn(move |_| drop(sender.send(work(job))));
            loop {
                match receiver.recv_timeout(OBSERVER_INTERVAL) {
                    Ok(result) => return job.check_cancelled().and(result),
                    // The worker panicked, and the scope propagates the panic.
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
                    Err(RecvTimeoutError::Timeout) => {
                        let progress = *lock(&job.progress);
                        if job.check_cancelled().is_ok() && observer(progress).is_break() {
                            job.cancelled.store(true, Ordering::Relaxed);
                        }
                    }
                }
            }
        })
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub fn begin_stage(&self, stage: &'static str, total: usize) {
        *lock(&self.progress) = Progress { stage, done: 0, total };
    }

    /// Counts one finished step, if `stage` is the current stage.
    pub fn advance_stage(&self, stage: &'static str) {
        let mut progress = lock(&self.progress);
        if progress.stage == stage {
            progress.done = progress.total.min(progress.done + 1);
        }
    }

    /// How many of the `requested_bytes` fit within the memory limit, besides `reserved_bytes`.
    pub fn grant_memory(&self, requested_bytes: usize, reserved_bytes: usize) -> usize {
        // Querying the operating system takes longer than a small fit does.
        const ALWAYS_AVAILABLE: usize = 64 << 20;
        let limit = match self.memory_limit {
            Some(limit) => limit,
            None if requested_bytes.saturating_add(reserved_bytes) <= ALWAYS_AVAILABLE => {
                ALWAYS_AVAILABLE
            }
            None => *self.available_memory.get_or_init(query_available_memory) / 2,
        };
        // The other half is left for the allocations that are not counted.
        let limit = query_address_space().map_or(limit, |bytes| limit.min(bytes / 2));
        requested_bytes.min(limit.saturating_sub(reserved_bytes))
    }

    /// Returns an error, before any allocation, if `bytes` exceeds the memory limit.
    pub fn require_memory(&self, bytes: usize, purpose: &str) -> Result<()> {
        let granted = self.grant_memory(bytes, 0);
        let is_address_limited = query_address_space().is_some_and(|space| space / 2 < bytes);
        let limit_name = if is_address_limited { "ulimit (-v or -d)" } else { "memory_limit" };
        ensure!(
            granted == bytes,
            Parameter,
            "{purpose} needs about {:.1} MB and {limit_name} allows {:.1} MB; raise {limit_name}, \
             or use fewer rows, grid rows or {COMPONENTS}",
            bytes as f64 / 1e6,
            granted as f64 / 1e6
        );
        Ok(())
    }
}

pub(crate) fn default_threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // joblib limits the threads of each of its workers through this variable.
    let omp_limit =
        std::env::var("OMP_NUM_THREADS").ok().and_then(|value| parse_thread_count(&value));
    omp_limit.unwrap_or(cores).clamp(1, cores.min(MAX_THREADS))
}

/// `OMP_NUM_THREADS` lists a number for each level of nesting.
fn parse_thread_count(list: &str) -> Option<usize> {
    list.split(',').next()?.trim().parse().ok()
}

/// The number of forks since the first pool was created. A process id cannot replace it, since a
/// descendant may reuse the id of an ancestor that has exited.
static FORKS: AtomicUsize = AtomicUsize::new(0);

fn get_fork_count() -> usize {
    #[cfg(unix)]
    {
        extern "C" fn increment_fork_count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static REGISTER_HANDLER: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only adds to an atomic, which a forked child may do.
        REGISTER_HANDLER.call_once(|| {
            _ = unsafe { libc::pthread_atfork(None, None, Some(increment_fork_count)) }
        });
    }
    FORKS.load(Ordering::Relaxed)
}

/// Pools are cached per process, because a forked child inherits a pool without its threads. A job
/// that `waits_for_workers` gets a separate pool, because the workers may be threads of this
/// process.
fn get_pool(threads: usize, waits_for_workers: bool) -> Result<Arc<ThreadPool>> {
    type Key = (usize, usize, bool);
    static POOLS: Mutex<Vec<(Key, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    ensure!(
        (1..=MAX_THREADS).contains(&threads),
        Parameter,
        "{THREADS} is {threads}; choose 1 to {MAX_THREADS}"
    );
    let key = (get_fork_count(), threads, waits_for_workers);
    let mut pools = lock(&POOLS);
    if let Some((_, pool)) = pools.iter().find(|(cached_key, _)| *cached_key == key) {
        return Ok(pool.clone());
    }
    let builder =
        ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("probsvm-{i}"));
    let pool = Arc::new(builder.build().map_err(std::io::Error::other)?);
    pools.push((key, pool.clone()));
    Ok(pool)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads that [`map`] would use here.
pub(crate) fn threads() -> usize {
    // Outside a pool, `current_num_threads` would start rayon's global pool, which is not
    // fork-safe.
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}

/// Maps the items in order: in parallel inside a pool, and on this thread outside one.
pub(crate) fn map<I: Send, R: Send, C>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> R + Send + Sync,
) -> C
where
    C: FromIterator<R>,
{
    let items: Vec<I> = items.into_iter().collect();
    if items.len() < 2 || threads() == 1 {
        return items.into_iter().map(work).collect();
    }
    let results: Vec<R> = items.into_par_iter().with_max_len(1).map(work).collect();
    results.into_iter().collect()
}

pub(crate) fn for_each<I: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) + Send + Sync,
) {
    map(items, work)
}

pub(crate) fn try_for_each<I: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<()> + Send + Sync,
) -> Result<()> {
    map(items, work)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_level_of_a_thread_list_counts() {
        let actual = ["3", "1,1", " 2 , 8", "", "many"].map(parse_thread_count);
        assert_eq!(actual, [Some(3), Some(1), Some(2), None, None]);
    }

    #[test]
    fn a_fork_gets_a_new_pool_even_under_the_same_process_id() {
        let before = get_pool(2, true).unwrap();
        assert!(Arc::ptr_eq(&before, &get_pool(2, true).unwrap()));
        FORKS.fetch_add(1, Ordering::Relaxed);
        assert!(!Arc::ptr_eq(&before, &get_pool(2, true).unwrap()));
    }
}
