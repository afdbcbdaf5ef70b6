use std::sync::Arc;

use ndarray::{Array1, Array2, s};
use rand::RngExt;

use super::curvature::Curvature;
use super::design::Design;
use super::sums::Labelled;
use super::{Refinement, Sums, descent, measure};
use crate::calibration::ScoreFeatures;
use crate::components::{Component, Ensemble};
use crate::data::{ClassWeight, Dataset, create_rng};
use crate::error::Result;
use crate::model::FittedDecoder;
use crate::parallel::Job;
use crate::predict::{Expansion, with_expansion};
use crate::simd::Real;
use crate::{Kernel, Pvm};

/// Rows with a gap, a curve and an interaction, and their true probabilities.
fn problem(rows: usize, classes: usize) -> (Array2<f64>, Vec<usize>, Array2<f64>) {
    let mut random = create_rng(0, "partitions");
    let mut x = Array2::from_shape_simple_fn((rows, 3), || random.random_range(-2.0..2.0f64));
    let mut p = Array2::from_shape_fn((rows, classes), |(i, class)| {
        [0.0, x[[i, 0]] * x[[i, 1]], (2.0 * x[[i, 0]]).sin() + x[[i, 1]]][class].exp()
    });
    p.outer_iter_mut().for_each(|mut p| p /= p.sum());
    let label = |i: usize| {
        let mut left: f64 = random.random();
        (0..classes - 1).take_while(|&class| (left -= p[[i, class]], left > 0.0).1).count()
    };
    let y = (0..rows).map(label).collect();
    x.slice_mut(s![..;7, 2]).fill(f64::NAN);
    (x, y, p)
}

fn check_derivatives<T: Real>(model: &Pvm, functions: &Expansion<T>, data: &Dataset) -> Result<()> {
    let (job, ones) = (&Job::default(), vec![1.0; model.class_count]);
    let design = Design::new(model, functions)?;
    let at = |raw: Array1<f64>| {
        measure(&design.corrected(&raw), &ones, data.x, (data.y, data.weights), job)
    };
    let (here, mut random) = (at(Array1::zeros(design.space.len()))?, create_rng(1, "directions"));
    let mut draw =
        || Array1::from_shape_simple_fn(design.space.len(), || random.random::<f64>() - 0.5);
    for block in &design.space.blocks {
        // Along the gradient's own signs, so that the slope stands out from the rounding.
        let mut direction = Array1::zeros(design.space.len());
        let signed = draw().abs() * here.gradient.signum() / (block.len() as f64).sqrt();
        direction.slice_mut(s![block.clone()]).assign(&signed.slice(s![block.clone()]));
        let slope = (at(1e-3 * &direction)?.loss - at(-1e-3 * &direction)?.loss) / 2e-3;
        let expected = here.gradient.dot(&direction);
        assert!((slope - expected).abs() < 0.02 * expected + 0.1, "{block:?}: {slope} {expected}");
    }
    // The Jacobian and its transpose are written apart, and agree only if this is symmetric.
    let curvature =
        Curvature::new(&design, data.x, &Labelled::new(model, data.y, data.weights, &ones)?, job)?;
    let (a, b) = (draw(), draw());
    let (of_a, of_b) = (curvature.times(&a), curvature.times(&b));
    assert!((b.dot(&of_a) - a.dot(&of_b)).abs() < 1e-5 * a.dot(&of_a));
    Ok(())
}

#[test]
fn derivatives_match_finite_differences() -> Result<()> {
    for (classes, kernel) in [(2, Kernel::Rbf), (3, Kernel::Rbf), (3, Kernel::Linear)] {
        let (x, y, _) = problem(600, classes);
        let weights: Vec<f64> = (0..600).map(|row| f64::from(row % 3)).collect();
        let mut model = Pvm::builder().kernel(kernel).fit(&Dataset::new(&x, &y))?;
        // Every summary counts, whatever the fit chose.
        let FittedDecoder::Smooth(calibrator) = &mut model.decoder else { unreachable!() };
        calibrator.weights.fill(ScoreFeatures::from_score(0.3));
        *calibrator.weights.last_mut().unwrap() =
            ScoreFeatures { score: 1.5, vote: 0.8, tail: 0.4 };
        let mut components = model.ensemble.logit_components().to_vec();
        if let Some(Component::Additive(additive)) = components.first_mut() {
            Arc::make_mut(additive).intercepts[0] += 0.2;
        }
        model.ensemble = Ensemble::new(components, model.ensemble.svms().clone());
        let data = Dataset::new(&x, &y).weights(&weights);
        with_expansion!(&model.ensemble.svms().machines.functions, expansion => {
            check_derivatives(&model, expansion, &data)
        })?;
    }
    Ok(())
}

#[test]
fn the_descent_survives_a_curvature_that_is_far_too_low() -> Result<()> {
    let (curvatures, least) =
        (Array1::from(vec![1.0, 30.0, 2.0]), Array1::from(vec![1.0, -1.0, 2.0]));
    let loss = |x: &Array1<f64>| {
        let slopes = (x - &least) * &curvatures;
        (1.0 + 0.5 * slopes.dot(&(x - &least)), slopes)
    };
    let (zeros, ones) = (Array1::zeros(3), Array1::ones(3));
    let found = descent::minimise(loss(&zeros), &ones, |x| Ok(loss(x)), |right| Ok(right / 2.0))?;
    let expected = &least * &curvatures / (&curvatures + 1.0);
    assert!((found - expected).abs().sum() < 0.02);
    Ok(())
}

#[test]
fn partitions_bring_a_sample_nearer_the_truth() -> Result<()> {
    const SAMPLE: usize = 1000;
    let ((x, y, truth), job) = (problem(20_000, 3), &Job::default());
    let data = Dataset::new(x.slice(s![..SAMPLE, ..]), &y[..SAMPLE]);
    let model = Pvm::builder().fit(&data)?;
    let round = |model: &Pvm, class_weights: &[f64]| -> Result<Sums> {
        let part = |from: usize, to: usize| {
            measure(
                model,
                class_weights,
                x.slice(s![from..to, ..]).into(),
                (&y[from..to], None),
                job,
            )
        };
        part(0, 7000)?.plus(part(7000, 7000)?)?.plus(part(7000, y.len())?)
    };
    let refinement = Refinement {
        model: &model,
        data: &data,
        class_weight: &ClassWeight::None,
        own_weights: &[1.0; SAMPLE],
        positions: &(0..SAMPLE).collect::<Vec<_>>(),
        round: &round,
        job,
    };
    let error = |model: &Pvm| model.predict_proba(&x).map(|p| (p - &truth).abs().sum());
    assert!(error(&refinement.run()?)? < 0.6 * error(&model)?);
    Ok(())
}
