//! Passes over the rows for eight models at once: accumulating derivatives into a table's entries,
//! and applying a table of steps to the logits.

use crate::features::KnotPosition;
use crate::parallel;
use crate::simd::{F32x8, exp_f32x8_in_place, with_simd};

/// Rows per task. It is fixed, so that the sums do not depend on the thread count.
const CHUNK_ROWS: usize = 8192;
/// Rows per tile, chosen so that their probabilities fit the CPU cache.
const TILE_ROWS: usize = 128;
/// Logits are clipped to this magnitude, beyond which a probability rounds to 1 in `f32`.
const MAX_LOGIT: f32 = 16.0;

/// The position of each row in a table whose second variable is the contiguous axis.
#[derive(Clone, Copy)]
pub(super) struct TableLayout<'p> {
    pub first: &'p RowPositions,
    pub second: Option<&'p RowPositions>,
    pub stride: usize,
    pub entry_count: usize,
}

/// The knot position of each row for one variable.
pub(super) struct RowPositions {
    pub nodes: Vec<u32>,
    /// Empty if every row is at a node.
    pub fractions: Vec<f32>,
}

impl FromIterator<KnotPosition> for RowPositions {
    fn from_iter<I: IntoIterator<Item = KnotPosition>>(positions: I) -> Self {
        let (nodes, mut fractions): (_, Vec<f32>) =
            positions.into_iter().map(|p| (p.node, p.fraction)).unzip();
        if fractions.iter().all(|&fraction| fraction == 0.0) {
            fractions = Vec::new();
        }
        Self { nodes, fractions }
    }
}

/// Runs `$body` for each `$row` of `$rows` and each adjacent `$entry`, whose interpolation weight
/// is `$weight`.
macro_rules! for_each_corner {
    ($layout:expr, $rows:expr, |$row:ident, $entry:ident, $weight:ident| $body:expr) => {{
        let (TableLayout { first, second, stride, .. }, rows) = ($layout, $rows);
        let first_nodes = &first.nodes[rows.clone()];
        let second_nodes = second.map_or(first_nodes, |second| &second.nodes[rows.clone()]);
        let has_second = usize::from(second.is_some());
        let corners = first_nodes
            .iter()
            .zip(second_nodes)
            .map(|(&a, &b)| a as usize * stride + b as usize * has_second);
        let a = first.fractions.get(rows.clone());
        let b = second.and_then(|second| second.fractions.get(rows.clone()));
        match (a, b) {
            (None, None) => {
                for ($row, $entry) in corners.enumerate() {
                    let $weight = 1f32;
                    $body;
                }
            }
            (Some(fractions), None) | (None, Some(fractions)) => {
                let step = if a.is_some() { stride } else { 1 };
                for ($row, (corner, &f)) in corners.zip(fractions).enumerate() {
                    for ($entry, $weight) in [(corner, 1.0 - f), (corner + step, f)] {
                        $body;
                    }
                }
            }
            (Some(a), Some(b)) => {
                for ($row, (corner, (&a, &b))) in corners.zip(a.iter().zip(b)).enumerate() {
                    for ($entry, $weight) in [
                        (corner, (1.0 - a) * (1.0 - b)),
                        (corner + 1, (1.0 - a) * b),
                        (corner + stride, a * (1.0 - b)),
                        (corner + stride + 1, a * b),
                    ] {
                        $body;
                    }
                }
            }
        }
    }};
}

/// The gradient and the curvature of the log likelihood.
pub(super) type Derivatives = [F32x8; 2];

/// A one-versus-rest logistic problem.
pub(super) struct BinaryProblem<'r> {
    pub class: u32,
    pub labels: &'r [u32],
    pub weights: &'r [F32x8],
    /// The log odds of the class at each row.
    pub logits: Vec<F32x8>,
}

impl BinaryProblem<'_> {
    /// Writes the derivatives in the `logits` of the rows from `start`.
    #[inline(always)]
    fn write_derivatives(&self, start: usize, logits: &[F32x8], out: &mut [Derivatives]) {
        let mut odds = [F32x8::ZERO; TILE_ROWS];
        for (odds, &logit) in odds.iter_mut().zip(logits) {
            *odds = logit.min(F32x8::splat(MAX_LOGIT)).max(F32x8::splat(-MAX_LOGIT));
        }
        exp_f32x8_in_place(&mut odds);
        let rows = self.labels[start..].iter().zip(&self.weights[start..]);
        for ((out, &odds), (&label, &weight)) in out.iter_mut().zip(&odds).zip(rows) {
            let complement = F32x8::ONE / (odds + 1.0);
            let residual = complement - f32::from(label != self.class);
            *out = [weight * residual, weight * odds * complement * complement];
        }
    }

    /// The derivatives at every row.
    pub fn compute_derivatives(&self) -> Vec<Derivatives> {
        let mut out = vec![Derivatives::default(); self.logits.len()];
        with_simd!(_simd => for (tile, (logits, out)) in self.logits.chunks(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS)).enumerate() {
            self.write_derivatives(tile * TILE_ROWS, logits, out);
        });
        out
    }

    /// Adds a table of `steps` to the logits, and then accumulates the derivatives into the entries
    /// of `next`.
    pub fn step_and_accumulate(
        &mut self,
        steps: Option<(TableLayout, &[F32x8])>,
        next: Option<TableLayout>,
    ) -> Vec<Derivatives> {
        let mut logits = std::mem::take(&mut self.logits);
        let partial_sums: Vec<Vec<Derivatives>> = parallel::map(
            logits.chunks_mut(CHUNK_ROWS).enumerate(),
            |(chunk, logits)| {
                let mut sums =
                    vec![Derivatives::default(); next.map_or(0, |layout| layout.entry_count)];
                let mut derivatives = [Derivatives::default(); TILE_ROWS];
                with_simd!(_simd => for (tile, logits) in logits.chunks_mut(TILE_ROWS).enumerate() {
                    let start = chunk * CHUNK_ROWS + tile * TILE_ROWS;
                    if let Some((layout, steps)) = steps {
                        for_each_corner!(layout, start..start + logits.len(), |row, entry, weight| logits[row] += steps[entry] * weight);
                    }
                    if let Some(layout) = next {
                        self.write_derivatives(start, logits, &mut derivatives);
                        scatter_derivatives(layout, start, &derivatives[..logits.len()], &mut sums);
                    }
                });
                sums
            },
        );
        self.logits = logits;
        let add = |mut total: Vec<Derivatives>, partial_sum: Vec<Derivatives>| {
            total
                .as_flattened_mut()
                .iter_mut()
                .zip(partial_sum.as_flattened())
                .for_each(|(sum, &term)| *sum += term);
            total
        };
        partial_sums.into_iter().reduce(add).unwrap_or_default()
    }
}

/// Adds the `derivatives` of the rows from `start` to their adjacent entries. Splitting the
/// curvature by the interpolation weights overestimates it slightly, which damps the Newton steps.
#[inline(always)]
pub(super) fn scatter_derivatives(
    layout: TableLayout,
    start: usize,
    derivatives: &[Derivatives],
    sums: &mut [Derivatives],
) {
    for_each_corner!(layout, start..start + derivatives.len(), |row, entry, weight| {
        let ([gradient, curvature], sum) = (derivatives[row], &mut sums[entry]);
        *sum = [sum[0] + gradient * weight, sum[1] + curvature * weight];
    });
}
