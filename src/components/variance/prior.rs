//! Empirical Bayes estimates of a prior's variance, from the function that was fitted under it.
//!
//! Let a coefficient have the prior variance `v` and the Fisher information `h`, and let `a = v h`.
//! The fit shrinks it by `a / (1 + a)`, which is its degrees of freedom, and its posterior variance
//! is that factor over `h`. Its *energy*, `h` times its square, has the expectation `a² / (1 + a)`.
//! So the energies of the fitted coefficients determine the scale of their prior.

/// The degrees of freedom of a coefficient.
pub(crate) fn degrees_of_freedom(a: f64) -> f64 {
    a / (1.0 + a)
}

/// Solves `function(x) = target` for an increasing `function` and `x > 0`, to a few percent.
pub(crate) fn solve_increasing(target: f64, function: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = (1e-30f64, 1e30f64);
    for _ in 0..13 {
        let middle = (low * high).sqrt();
        if function(middle) < target { low = middle } else { high = middle }
    }
    low
}

/// The scale at which coefficients with `a = scale · spectrum` have the total expected `energy`.
pub(crate) fn fit_scale_to_total(energy: f64, spectrum: &[f64]) -> f64 {
    solve_increasing(energy, |scale| {
        spectrum.iter().map(|s| scale * s * degrees_of_freedom(scale * s)).sum()
    })
}

/// The scale from the individual `energies`, plus `energy_offset` for undetected effects. Energies
/// are compared on a log scale, so that one strong direction does not dominate.
pub(crate) fn fit_scale_to_each(
    energies: impl Iterator<Item = f64>,
    energy_offset: f64,
    spectrum: &[f64],
) -> f64 {
    // The median of a squared normal variable is about half its mean.
    let expected = |a: f64| (0.5 * a * degrees_of_freedom(a)).ln_1p();
    let observed = energies.map(f64::ln_1p).sum::<f64>() + energy_offset;
    solve_increasing(observed, |scale| spectrum.iter().map(|s| expected(scale * s)).sum())
}
