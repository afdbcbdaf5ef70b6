//! Folds, effective weights, counts, clusters and time axes on simulated rows.

use ndarray::{Array2, Axis, concatenate, s};

use super::*;
use crate::data::table::Coding;
use crate::data::{ClassWeight, Dataset, Sample, sample_normal_matrix};
use crate::neighbors::NeighborMetric;
use crate::parallel::Job;

fn build_sample(data: &Dataset) -> Sample {
    Sample::new(data, &ClassWeight::None).unwrap().shuffled(0)
}

fn cluster_rows(x: &Array2<f64>, y: &[usize]) -> (Sample, Option<Clustering>) {
    let sample = build_sample(&Dataset::new(x, y));
    let (codings, importances) = (vec![Coding::Number; x.ncols()], vec![0.0; x.ncols()]);
    let metric = NeighborMetric::fit(x.into(), &sample.rows, &codings, &importances);
    let clustering = find_clusters(x.into(), &sample, metric, &Job::default()).unwrap();
    (sample, clustering)
}

/// Rows of `entity_count` entities with 4 static and 4 varying columns, and one random label each.
fn generate_visits(entity_count: usize, visit_count: usize) -> (Array2<f64>, Vec<usize>) {
    let entities: Vec<usize> =
        (0..entity_count * visit_count).map(|row| row % entity_count).collect();
    let attributes = sample_normal_matrix(entity_count, 5, 1).select(Axis(0), &entities);
    let x = concatenate![
        Axis(1),
        attributes.slice(s![.., ..4]),
        sample_normal_matrix(entities.len(), 4, 2)
    ];
    (x, attributes.column(4).iter().map(|&value| usize::from(value > 0.0)).collect())
}

#[test]
fn independent_rows_have_no_clusters() {
    for column_count in [1, 3, 10, 60] {
        let x = sample_normal_matrix(1000, column_count, 0);
        let y: Vec<usize> = x.column(0).iter().map(|&value| usize::from(value > 0.0)).collect();
        assert!(cluster_rows(&x, &y).1.is_none(), "{column_count} columns");
    }
}

#[test]
fn rows_of_an_entity_share_a_cluster_and_only_new_entities_are_distant() {
    for (entity_count, visit_count) in [(300, 4), (50, 40), (2000, 5)] {
        let (x, y) = generate_visits(entity_count, visit_count);
        let (sample, clustering) = cluster_rows(&x, &y);
        let clustering = clustering.unwrap();
        let mut first_clusters = vec![None; entity_count];
        let rows = sample.rows.iter().zip(&clustering.clusters);
        let split_count = rows
            .filter(|&(row, cluster)| {
                first_clusters[row % entity_count].get_or_insert(cluster) != &cluster
            })
            .count();
        assert!(split_count < sample.len() / 10, "{split_count} of {entity_count} × {visit_count}");

        let knots = &clustering.knots;
        assert_eq!((knots[0].1, knots[1].1), (0.0, 1.0));
        let mut queries = sample_normal_matrix(2, 8, 3);
        queries.slice_mut(s![0, ..4]).assign(&x.slice(s![0, ..4]));
        let index = &clustering.index;
        let [recurring, new] = [0, 1].map(|row| {
            index.compute_nearest_distance(&index.metric.embed_rows((&queries).into(), &[row]))
        });
        // The distant model's weight is 0 up to the first knot, and 1 from the second.
        assert!(recurring <= knots[0].0 && new >= knots[1].0, "{recurring} {new} {knots:?}");
    }
}

#[test]
fn repeated_rows_and_counts_give_the_same_replicas() {
    let (x, y) = (sample_normal_matrix(4, 2, 0), [0, 0, 1, 1]);
    let rows = [0, 1, 2, 3, 1, 1, 2, 2, 3, 3, 3, 3, 3];
    let (repeated_x, repeated_y) = (x.select(Axis(0), &rows), rows.map(|row| y[row]));
    let [repeated, weighted] = [
        Dataset::new(&repeated_x, &repeated_y),
        Dataset::new(&x, &y).weights(&[1.0, 3.0, 3.0, 6.0]),
    ]
    .map(|data| {
        let sample =
            combine_identical_rows(&data, &Sample::new(&data, &ClassWeight::None).unwrap());
        let (replicas, counts) = split_counts(&sample, &[1.0; 2], 0).unwrap();
        (replicas.rows, replicas.weights, counts)
    });
    assert_eq!(repeated, weighted);
    assert_eq!((weighted.1.iter().sum::<f64>(), weighted.2.iter().sum::<f64>()), (13.0, 13.0));
}

#[test]
fn sampling_weights_are_no_counts_and_only_shift_the_logits() {
    let (x, y) = (sample_normal_matrix(20, 2, 0), Vec::from_iter((0..20).map(|row| row % 2)));
    let sample = build_sample(&Dataset::new(&x, &y).weights(&[30.0, 1.0].repeat(10)));
    assert!(split_counts(&sample, &find_unit_weights(&sample), 0).is_none());
    let rows = WeightedRows::new((&x).into(), sample, None);
    assert!(rows.effective_weights.iter().all(|weight| (weight - 1.0).abs() < 1e-12));
    assert!((rows.logit_shifts[0] - rows.logit_shifts[1] - 30f64.ln()).abs() < 1e-12);
}

#[test]
fn folds_keep_groups_together_and_hold_out_every_row_once() {
    let (x, y) = generate_visits(30, 4);
    let sample = build_sample(&Dataset::new(&x, &y));
    let groups: Vec<usize> = sample.rows.iter().map(|row| row % 30).collect();
    let folds = CrossValidation::default().split(y.len(), &groups, &sample, 0);
    assert_eq!(folds.iter().map(|fold| fold.held_out.len()).sum::<usize>(), y.len());
    for fold in folds {
        let held_out: Vec<usize> = fold.held_out.iter().map(|&index| groups[index]).collect();
        assert!(
            (0..y.len()).all(|index| fold.is_training[index] != held_out.contains(&groups[index]))
        );
    }
}

#[test]
fn row_numbers_are_validated_forward_unless_the_rows_are_sorted_by_label() {
    let mut x = sample_normal_matrix(512, 2, 0);
    x.column_mut(1).assign(&ndarray::Array1::range(0.0, 512.0, 1.0));
    let y: Vec<usize> = (0..512).map(|row| row % 2).collect();
    let (data, sample) = (Dataset::new(&x, &y), build_sample(&Dataset::new(&x, &y)));
    let axis = TimeAxis::find(&data, &sample).unwrap();
    assert_eq!(axis.ranges, [TimeRange { column: 1, min: 0.0, max: 511.0 }]);
    let blocks: Vec<usize> =
        sample.rows.iter().map(|&row| axis.blocks.as_ref().unwrap()[row]).collect();
    for (fold, start) in make_forward_folds(&blocks, &sample).iter().zip([448, 384, 320, 256]) {
        assert!(
            sample
                .rows
                .iter()
                .zip(&fold.is_training)
                .all(|(&row, &is_training)| is_training == (row < start))
        );
        assert_eq!(fold.held_out.len(), 64);
    }

    let sorted_y: Vec<usize> = (0..512).map(|row| usize::from(row >= 200)).collect();
    let sorted = Dataset::new(&x, &sorted_y);
    let axis = TimeAxis::find(&sorted, &build_sample(&sorted)).unwrap();
    assert!(axis.blocks.is_none() && axis.limits[0].trend_end.is_none());
    assert!(TimeAxis::find(&Dataset::new(x.slice(s![.., ..1]), &y), &sample).is_none());
}
