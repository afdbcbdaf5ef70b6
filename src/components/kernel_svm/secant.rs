//! Secant slopes of a kernel function, which both path attributions integrate.

/// The secant slopes of a kernel function between `from` and `to`, each a padded pair of arguments
/// and values.
///
/// Arguments that nearly coincide are moved apart, so that the slope approximates the derivative.
pub(super) fn compute_secant_slopes(
    kernel: &crate::kernel::KernelFunction,
    from: [&[f64]; 2],
    to: [&mut [f64]; 2],
    slopes: &mut [f64],
) {
    let ([from, from_values], [to, to_values]) = (from, to);
    let base_step = 1e-7 / kernel.gamma.max(1e-100);
    crate::simd::with_simd!(simd => {
        for ((to, value), from) in to.iter_mut().zip(&mut *to_values).zip(from) {
            let min_step = base_step + 1e-10 * from.abs();
            *to = if (*to - from).abs() < min_step { from + min_step } else { *to };
            *value = *to;
        }
        kernel.apply(simd, to_values);
        let steps = to.iter().zip(from).zip(to_values.iter().zip(from_values));
        for (slope, ((to, from), (high, low))) in slopes.iter_mut().zip(steps) {
            *slope = (high - low) / (to - from);
        }
    });
}
