//! Class probabilities from pairwise ones: the second method of Wu, Lin and Weng (2004).
//!
//! With `r_ij ≈ p_i / (p_i + p_j)`, minimise `pᵀQp = Σ_{i<j} (r_ji p_i − r_ij p_j)²` over `Σ p = 1`.
//! At the optimum `Qp` is constant, so p is proportional to the solution of `(Q + 11ᵀ) p = 1`. That
//! matrix is positive definite even where Q is singular, and p is never negative.

use faer::Mat;

use super::scheme::Scheme;
use crate::linalg;

/// Writes the class probabilities `p`, given `r_ij` for each of the scheme's pairs.
pub(super) fn couple_pairwise(scheme: Scheme, pairwise: &[f64], p: &mut [f64]) {
    if scheme.classes == 2 {
        return p.copy_from_slice(&[pairwise[0], 1.0 - pairwise[0]]);
    }
    let mut lower = Mat::ones(scheme.classes, scheme.classes);
    for ((i, j), &r) in scheme.pairs().zip(pairwise) {
        lower[(i, i)] += (1.0 - r) * (1.0 - r);
        lower[(j, j)] += r * r;
        lower[(j, i)] -= r * (1.0 - r);
    }
    p.fill(1.0);
    // If rounding makes the factorisation fail, `p` stays uniform.
    linalg::solve(lower, p);
    normalise_probabilities(p);
}

/// Scales `p` to sum to 1, with a floor that keeps every logarithm finite.
pub(super) fn normalise_probabilities(p: &mut [f64]) {
    p.iter_mut().for_each(|p| *p = p.max(f64::EPSILON));
    let sum: f64 = p.iter().sum();
    p.iter_mut().for_each(|p| *p /= sum);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn couple_four_classes(pairwise: &[f64]) -> [f64; 4] {
        let mut p = [0.0; 4];
        couple_pairwise(Scheme { classes: 4, pairwise: true }, pairwise, &mut p);
        p
    }

    #[test]
    fn consistent_pairs_recover_the_probabilities() {
        let expected = [0.2, 1e-6, 0.7, 0.1 - 1e-6];
        let pairs = Scheme { classes: 4, pairwise: true }.pairs();
        let pairwise: Vec<f64> =
            pairs.map(|(i, j)| expected[i] / (expected[i] + expected[j])).collect();
        for (actual, expected) in couple_four_classes(&pairwise).iter().zip(expected) {
            assert!((actual - expected).abs() < 1e-14);
        }
    }

    #[test]
    fn inconsistent_pairs_give_the_least_squares_optimum() {
        let pairwise = [0.9, 0.2, 0.6, 0.99, 0.5, 0.3];
        let p = couple_four_classes(&pairwise);
        let mut gradient = [0.0; 4];
        for ((i, j), r) in (Scheme { classes: 4, pairwise: true }).pairs().zip(pairwise) {
            let residual = (1.0 - r) * p[i] - r * p[j];
            gradient[i] += residual * (1.0 - r);
            gradient[j] -= residual * r;
        }
        assert!(gradient.iter().all(|g| (g - gradient[0]).abs() < 1e-14));
    }
}
