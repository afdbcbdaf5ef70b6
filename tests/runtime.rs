//! Progress reporting and cancellation, from Rust.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ndarray::Array2;
use probsvm::{Dataset, Error, Grid, Pvm, Runtime};

#[test]
fn an_observer_sees_progress_and_cancels() {
    let x = Array2::from_shape_fn((1000, 4), |(i, j)| ((i * i * (j + 1)) as f64).sin());
    let y: Vec<usize> = (0..1000).map(|i| i % 2).collect();
    let (data, builder) = (Dataset::new(&x, &y), Pvm::builder().c(1.0).gamma(1.0));
    let observations = Arc::new(Mutex::new(Vec::new()));
    let runtime = Runtime::new().observer({
        let observations = observations.clone();
        move |progress| {
            let mut observations = observations.lock().unwrap();
            observations.extend((progress.done > 0).then(|| (progress, Instant::now())));
            let has_advanced =
                observations.first().is_some_and(|first| progress.done > first.0.done);
            if has_advanced { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    });

    let slow_builder = builder.clone().grid(Grid::Uniform).resolution(20_001).tol(1e-9);
    assert!(matches!(runtime.install(|| slow_builder.fit(&data)), Err(Error::Cancelled)));
    let (last, cancel_time) = *observations.lock().unwrap().last().unwrap();
    assert!(cancel_time.elapsed() < Duration::from_secs(1));
    assert_eq!((last.stage, last.total), ("training", 20_000));
    assert!(last.done < last.total);
    assert!(builder.fit(&data).is_ok());
}
