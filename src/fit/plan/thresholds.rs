//! The size thresholds of a fit. `docs/architecture.md` lists the regimes that they define.

/// A kernel is learnt from at least this many rows; fewer determine only its γ.
pub const MIN_KERNEL_LEARNING_ROWS: usize = 20;
/// The limit on columns times score columns with a main effect in the additive model. Beyond this
/// and the next limits, the columns are screened.
pub const MAX_MAIN_EFFECTS: usize = 5000;
/// The limit on the dense columns that can enter a pair or the kernel's L1 term.
pub const MAX_DENSE_VARIABLE_COLUMNS: usize = 5000;
/// The additive model and a learnt kernel copy sparse columns into dense ones, so they take as many
/// as have `MAX_DENSIFIED_VALUES` values, within this range.
pub const SPARSE_VARIABLE_COLUMN_RANGE: [usize; 2] = [64, 1000];
pub const MAX_DENSIFIED_VALUES: usize = 1 << 26;

/// Kernels are learnt and compared on this many rows, whose kernel matrix takes 64 MB.
pub const KERNEL_SEARCH_ROWS: usize = 4000;
/// A search for C alone holds out a quarter of the rows, but at least this many. It trains on all
/// the kernel's rows, because the best C of fewer can be smaller by orders of magnitude.
pub const MIN_COST_SEARCH_HELD_OUT_ROWS: usize = 1500;
/// A subsample is drawn only from more than this multiple of its size; below that it saves little.
pub const MIN_SUBSAMPLING_RATIO: f64 = 1.25;
/// A subsample keeps this many rows of each class, so that every fold has some.
pub const MIN_SUBSAMPLE_CLASS_ROWS: usize = 40;
/// The LP decoder trains its whole grid on every fold. Its search adds folds up to this many
/// held-out rows times SVMs times classes, and up to at least `MIN_LP_HELD_OUT_ROWS` rows.
pub const MAX_LP_SEARCH_SCORES: usize = 2_000_000;
pub const MIN_LP_HELD_OUT_ROWS: usize = 250;
/// One fold of groups may be unlike the others, so groups and given splits use this many folds.
pub const MIN_GROUP_FOLDS: usize = 5;
/// The test for dependence needs only large effects, which this many folds of clusters show.
pub const MIN_DEPENDENCE_FOLDS: usize = 2;

/// The rank is chosen, and the calibrator fitted, on SVMs of at most this many rows.
pub const MAX_VALIDATION_ROWS: usize = 100_000;
/// The held-out rows that calibrate an exact kernel, and those that compare two ranks.
pub const CALIBRATION_HELD_OUT_ROWS: usize = 1500;
pub const RANK_HELD_OUT_ROWS: usize = 4000;
/// More rows need less regularisation each, so C falls only as this power of the row count.
pub const COST_DECAY_EXPONENT: f64 = 0.25;

/// Above this many rows, the rank is always searched, and given splits are subsampled.
pub const MAX_DEFAULT_EXACT_ROWS: usize = 40_000;
/// Up to this many rows, the exact kernel is used if the largest rank still lowers the loss.
pub const MAX_EXACT_ROWS: usize = 200_000;
/// SVMs that remove less than this fraction of the other components' loss get a low rank, from
/// `MIN_LOW_RANK_ROWS` rows on.
pub const MIN_EXACT_KERNEL_GAIN: f64 = 0.025;
pub const MIN_LOW_RANK_ROWS: usize = 1876;
/// The ranks that are tried.
pub const RANKS: [usize; 4] = [128, 512, 2048, 4096];
/// The limit on the entries of a low-rank factor (2 GB), which never forces a rank below `MIN_RANK`.
pub const MAX_FACTOR_ENTRIES: usize = 1 << 29;
pub const MIN_RANK: usize = 32;
/// With fewer rows than this for each unit of rank, the exact kernel is as fast.
pub const MIN_ROWS_PER_RANK: usize = 24;

/// A network is tried from this many rows on. Fewer cannot validate it.
pub const MIN_NETWORK_ROWS: usize = 1000;
/// Its trial trains all its folds at once, so their number is limited.
pub const MAX_NETWORK_TRIAL_FOLDS: usize = 20;
/// The trial's minimum and maximum steps are `factor · row_count^exponent`: 160 and 660 at 4,000 rows.
pub const MIN_NETWORK_STEPS_LAW: (f64, f64) = (2.5, 0.5);
pub const MAX_NETWORK_STEPS_LAW: (f64, f64) = (2.0, 0.7);
pub const MAX_NETWORK_STEPS: f64 = 100_000.0;
/// The trial is scored at this many step counts, each this multiple of the last.
pub const CHECKPOINT_COUNT: i32 = 7;
pub const CHECKPOINT_RATIO: f64 = 1.6;
