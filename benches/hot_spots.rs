//! Criterion benches of the crate's hot spots: `cargo bench --bench hot_spots`.

use criterion::{Criterion, criterion_main};
use ndarray::{Array2, s};
use probsvm::{
    Dataset, Decoder, GammaRule, Grid, Kernel, Loss, LpOptions, MulticlassSvm, Pvm, Result, Svc,
};
use rand::{RngExt, SeedableRng};

/// Overlapping classes around the corners of a cube.
fn make_blobs(
    row_count: usize,
    column_count: usize,
    class_count: usize,
) -> (Array2<f64>, Vec<usize>) {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let y: Vec<usize> = (0..row_count).map(|row| row % class_count).collect();
    let x = Array2::from_shape_fn((row_count, column_count), |(row, column)| {
        let noise: f64 = (0..3).map(|_| rng.random::<f64>()).sum();
        noise + ((y[row] >> (column % 8)) & 1) as f64
    });
    (x, y)
}

fn add_benchmark<R>(criterion: &mut Criterion, name: &str, operation: impl Fn() -> Result<R>) {
    criterion.bench_function(name, |bench| bench.iter(|| operation().expect(name)));
}

fn benchmark_hot_spots() {
    let criterion = &mut Criterion::default().sample_size(10).configure_from_args();
    let ((x, y), (binary_x, binary_y)) = (make_blobs(3000, 24, 6), make_blobs(3000, 24, 2));
    let (multiclass, binary) = (Dataset::new(&x, &y), Dataset::new(&binary_x, &binary_y));
    add_benchmark(criterion, "kernel matrix", || {
        probsvm::kernel_matrix(&x, &x, Kernel::Rbf, 0.1, 3, 0.0)
    });
    add_benchmark(criterion, "width rule", || probsvm::estimate_gamma(&x, GammaRule::Median));
    let svm = MulticlassSvm::builder().c(10.0);
    add_benchmark(criterion, "solve, Weston-Watkins", || svm.fit(&multiclass));
    add_benchmark(criterion, "solve, Lee-Lin-Wahba", || {
        svm.clone().loss(Loss::LeeLinWahba).fit(&multiclass)
    });
    add_benchmark(criterion, "solve, linear", || svm.clone().kernel(Kernel::Linear).fit(&binary));
    add_benchmark(criterion, "solve, exact bias", || Svc::builder().c(10.0).fit(&binary));
    add_benchmark(criterion, "tune", || Pvm::builder().fit(&binary));

    let fixed = Pvm::builder().c(20.0).gamma(0.02);
    add_benchmark(criterion, "train a grid", || fixed.fit(&multiclass));
    let model = fixed.fit(&multiclass).expect("a fit");
    add_benchmark(criterion, "predict a batch", || model.predict_proba(&x));
    add_benchmark(criterion, "predict a row", || model.predict_proba(x.slice(s![..1, ..])));

    let published = fixed.decoder(Decoder::Lp).grid(Grid::Uniform);
    let model = published.fit(&Dataset::new(x.slice(s![..500, ..]), &y[..500])).expect("a fit");
    let (votes, grid) = (model.predict_votes(&x).expect("votes"), model.grid());
    add_benchmark(criterion, "LP decoder", || {
        probsvm::probabilities_from_votes(votes.view(), grid.view(), LpOptions::default())
    });
}

criterion_main!(benchmark_hot_spots);
