use ndarray::Array2;
use rand::RngExt;

use super::Compress;
use crate::data::{Dataset, create_rng};
use crate::insight::ModelView;
use crate::model::Pvm;

/// Three sectors of a plane, whose edges are blurred so that most rows become support vectors.
fn sectors(rows: usize, seed: u64) -> (Array2<f64>, Vec<usize>) {
    let mut random = create_rng(seed, "test");
    let x = Array2::<f64>::from_shape_simple_fn((rows, 2), || random.random_range(-1.0..1.0));
    let label = |row: usize| {
        let turns = x[[row, 0]].atan2(x[[row, 1]]) / std::f64::consts::TAU;
        (3.0 * (turns + random.random_range(1.0..1.5))) as usize % 3
    };
    let y = (0..rows).map(label).collect();
    (x, y)
}

fn fit(compress: Compress) -> Pvm {
    let (x, y) = sectors(1200, 0);
    Pvm::builder().c(1.0).gamma(0.5).compress(compress).fit(&Dataset::new(&x, &y)).unwrap()
}

fn held_out_loss(model: &Pvm) -> f64 {
    let (x, y) = sectors(4000, 1);
    let p = model.predict_proba(&x).unwrap();
    y.iter().enumerate().map(|(row, &class)| -p[[row, class]].ln()).sum()
}

#[test]
fn few_centres_keep_the_held_out_loss() {
    let (whole, small) = (fit(Compress::Never), fit(Compress::Auto));
    assert_eq!(whole.centres(), Some(whole.fit().support.len()));
    assert!(small.fit().support.is_empty());
    assert_eq!(small.fit().support_counts, whole.fit().support_counts);
    assert!(4 * small.centres().unwrap() < whole.centres().unwrap());
    assert!(held_out_loss(&small) < 1.015 * held_out_loss(&whole));
}

#[test]
fn a_cap_is_kept_whatever_it_costs() {
    let [one, eight] = [1, 8].map(|cap| fit(Compress::AtMost(cap)));
    assert_eq!([one.centres(), eight.centres()], [Some(1), Some(8)]);
    assert!(held_out_loss(&eight) < held_out_loss(&one));
}

/// With many classes, the whole model has a block of coefficients for each, and the centres have one.
#[test]
fn the_whole_machines_can_still_be_read_beside_the_centres() {
    let x = crate::data::sample_normal_matrix(600, 2, 0);
    let y: Vec<usize> =
        x.column(0).iter().map(|x| (4.0 * x + 6.0).clamp(0.0, 11.0) as usize).collect();
    let [whole, small] = [Compress::Never, Compress::AtMost(8)].map(|compress| {
        Pvm::builder().c(1e3).gamma(0.5).compress(compress).fit(&Dataset::new(&x, &y)).unwrap()
    });
    assert_ne!(whole.ensemble.svms().machines.layout(), small.ensemble.svms().machines.layout());
    let own = whole.get_view().unwrap();
    let beside = ModelView { ensemble: own.ensemble, ..small.get_view().unwrap() };
    let [own, beside] =
        [own, beside].map(|model| model.score_batch((&x).into(), &[0, 1, 2]).unwrap());
    assert_eq!(own.components, beside.components);
}
