//! The encoder, the scaler, the variables and the feature map, against hand-computed values.

use ndarray::{Array2, Axis, array};

use super::*;
use crate::data::table::Coding;
use crate::data::{ClassWeight, Csr, Dataset, Features, Sample, sample_normal_matrix};

const NAN: f64 = f64::NAN;

fn build_sample(row_count: usize) -> Sample {
    let (x, y) = (
        sample_normal_matrix(row_count, 1, 0),
        (0..row_count).map(|row| row % 2).collect::<Vec<_>>(),
    );
    Sample::new(&Dataset::new(&x, &y), &ClassWeight::None).unwrap()
}

fn assert_close(actual: &[f64], expected: &[f64]) {
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(actual.len() == expected.len() && is_close, "{actual:?} for {expected:?}");
}

#[test]
fn encoder_imputes_missing_values_and_averages_unseen_levels() {
    let x = array![[1.0, 0.0], [NAN, 1.0], [3.0, 1.0], [8.0, 1.0]];
    let codings = [Coding::Number, Coding::Category { levels: 2 }];
    let encoder = Encoder::fit((&x).into(), &build_sample(4), &codings);
    let mut outputs = vec![0.0; encoder.output_count()];
    for (inputs, expected) in [
        ([2.0, 0.0], [2.0, 0.0, 1.0, 0.0, 0.0]),
        ([NAN, 1.0], [4.0, 1.0, 0.0, 1.0, 0.0]),
        ([2.0, -1.0], [2.0, 0.0, 0.25, 0.75, 0.0]),
        ([2.0, NAN], [2.0, 0.0, 0.25, 0.75, 0.0]),
    ] {
        encoder.encode_row(&inputs, &mut outputs);
        assert_close(&outputs, &expected);
    }
}

#[test]
fn moments_match_ndarray_at_extreme_scales() {
    let x = sample_normal_matrix(50, 3, 0);
    let (rows, weights) = (Vec::from_iter(0..50), vec![2.0; 50]);
    for scale in [1e-200, 1.0, 1e200] {
        let moments = Moments::new((&(&x * scale)).into(), &rows, &weights).unwrap();
        let unscale = |values: &[f64]| values.iter().map(|value| value / scale).collect::<Vec<_>>();
        assert_close(&unscale(&moments.mean), &x.mean_axis(Axis(0)).unwrap().to_vec());
        assert_close(&unscale(&moments.standard_deviation), &x.std_axis(Axis(0), 0.0).to_vec());
    }
}

#[test]
fn scaler_is_equal_for_dense_and_sparse_input() {
    let (starts, indices) = (Vec::from_iter(0..=100), Vec::from_iter(0..100u32));
    let values: Vec<f64> = (1..=100).map(f64::from).collect();
    let dense = Array2::from_diag(&ndarray::aview1(&values));
    let inputs: [Features; 2] =
        [(&dense).into(), Csr::new(100, &starts, &indices, &values).unwrap().into()];
    let [a, b] = inputs.map(|x| Scaler::fit(x, &starts[..100], &[1.0; 100], true, true).unwrap());
    assert!(a.sparse.is_some() && b.sparse.is_some());
    assert_close(&a.centre, &b.centre);
    assert_close(&a.factor, &b.factor);
}

#[test]
fn column_shape_matches_asinh_and_clips() {
    let shape = ColumnShape { weight: 2.0, warp: 0.5, pivot: 1.0, limit: Some(10.0) };
    let scaler = Scaler { shapes: vec![shape; 4], ..Scaler::identity(4) };
    let mut row = [1.0, 4.0, -5.0, 1e300];
    let expected = [0.0, 3.0, -6.0, 10.0].map(|offset: f64| 4.0 * (0.5 * offset).asinh());
    assert_close(&row.map(|x| shape.apply(x)), &expected);
    scaler.apply(&mut row, &mut [0.0; 4]);
    assert_close(&row, &expected);
}

#[test]
fn whitening_is_a_matrix_product_for_every_block_size() {
    for size in [1, 3, 5, 9, 21] {
        let (x, matrix) = (sample_normal_matrix(1, size, 0), sample_normal_matrix(size, size, 1));
        let scaler = Scaler { mixing: matrix.iter().copied().collect(), ..Scaler::identity(size) };
        let mut row = x.row(0).to_vec();
        scaler.apply(&mut row, &mut vec![0.0; size]);
        assert_close(&row, &x.row(0).dot(&matrix).to_vec());
    }
}

#[test]
fn locate_interpolates_between_knots_and_is_constant_beyond() {
    let variable =
        Variable { column: 0, part: Part::Value, nodes: Nodes::Knots(vec![0.0, 2.0, 10.0]) };
    for (value, expected) in
        [(-5.0, (0, 0.0)), (0.5, (0, 0.25)), (6.0, (1, 0.5)), (99.0, (2, 0.0)), (NAN, (3, 0.0))]
    {
        let KnotPosition { node, fraction } = variable.locate(value);
        assert_eq!((node, fraction), expected, "at {value}");
    }
}

#[test]
fn marginals_omit_constants_and_have_centred_increasing_positions() {
    let mut x = sample_normal_matrix(500, 2, 0).exp();
    x.column_mut(1).fill(3.0);
    x[[0, 0]] = NAN;
    let marginals = Marginal::fit_all((&x).into(), &build_sample(500), &[Coding::Number; 2]);
    let variables: Vec<_> =
        marginals.iter().map(|m| (m.variable.column, m.variable.part)).collect();
    assert_eq!(variables, [(0, Part::Value), (0, Part::Gap)]);
    let Marginal { counts, positions, .. } = &marginals[0];
    assert!(positions.is_sorted_by(|a, b| a < b));
    let mean = positions.iter().zip(counts).map(|(position, count)| position * count).sum();
    assert_close(&[counts.iter().sum(), mean], &[499.0, 0.0]);
}

#[test]
fn levels_have_distinct_radii_and_an_unseen_level_has_none() {
    let x = Array2::from_shape_fn((60, 1), |(row, _)| (row % 3) as f64);
    let codings = [Coding::Category { levels: 3 }];
    let marginals = Marginal::fit_all((&x).into(), &build_sample(60), &codings);
    let coordinate = L1Coordinate::new(&marginals[0], 1.0, &[]);
    let radii = [0.0, 1.0, 2.0].map(|level| coordinate.evaluate(level));
    assert!(radii.is_sorted_by(|a, b| a < b));
    assert_close(&radii.map(f64::from), &[20.0 / 22.0; 3]);
    assert_eq!(coordinate.evaluate(-1.0), 0.0);
}

#[test]
fn transform_round_trips_through_feature_map() {
    let (x, sample, codings) =
        (sample_normal_matrix(40, 3, 0), build_sample(40), [Coding::Number; 3]);
    let x: Features = (&x).into();
    let shape = ColumnShape { weight: 2.0, warp: 0.3, pivot: 0.1, limit: Some(4.0) };
    let transform = FeatureTransform {
        columns: vec![shape, ColumnShape::UNUSED, shape],
        whitening: vec![1.0, 0.2, 0.2, 1.0],
        l1_weights: vec![Default::default(), [(Part::Value, 0.5)].into(), Default::default()],
        l1_scales: vec![
            Default::default(),
            [(Part::Value, vec![0.3, -0.1])].into(),
            Default::default(),
        ],
        ..FeatureTransform::default()
    };
    let encoder = Encoder::fit(x, &sample, &codings);
    let isotropic = FeatureMap::fit_isotropic(encoder, x, &sample, true, true).unwrap();
    let marginals = Marginal::fit_all(x, &sample, &codings);
    let map = isotropic.with_transform(&transform, x, &sample, &marginals).unwrap();
    assert_eq!((map.output_count(), map.to_transform()), (3, transform));
}

#[test]
fn log_scales_stretch_quantile_intervals() {
    let x = Array2::from_shape_fn((50, 1), |(row, _)| (row % 5) as f64);
    let marginals = Marginal::fit_all((&x).into(), &build_sample(50), &[Coding::Number]);
    let compute_intervals = |log_scales: &[f64]| {
        let table = marginals[0].compute_coordinate_table(1.0, log_scales);
        assert_close(&[table.iter().sum::<f32>().into()], &[0.0]);
        table[..5].windows(2).map(|ends| f64::from(ends[1] - ends[0])).collect::<Vec<_>>()
    };
    let length = compute_intervals(&[])[0];
    let expected = [length, length, 2.0 * length, 2.0 * length];
    assert_close(&compute_intervals(&[0.0, 2f64.ln()]), &expected);
}

#[test]
fn ranking_puts_informative_columns_first_in_any_column_order() {
    let (mut x, sample) = (sample_normal_matrix(400, 30, 0), build_sample(400));
    for row in (0..400).step_by(2) {
        x[[row, 17]] += 2.0;
        x[[row, 23]] *= 0.1;
    }
    let rank = |x: ndarray::ArrayView2<f64>| {
        screening::rank_columns(x.into(), &sample, &[Coding::Number; 30])
    };
    let (ranking, reversed) = (rank(x.view()), rank(x.slice(ndarray::s![.., ..;-1])));
    assert_eq!(ranking[..2].iter().sum::<usize>(), 17 + 23);
    assert_eq!(ranking, reversed.iter().map(|column| 29 - column).collect::<Vec<_>>());
}
