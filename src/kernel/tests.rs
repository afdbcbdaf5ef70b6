//! Kernel values against their formulas, for sparse and dense rows.

use ndarray::Array2;
use rand::RngExt;

use super::{Arena, Kernel, kernel_matrix};
use crate::data::{Csr, Features, create_rng};

#[test]
fn sparse_and_dense_rows_give_the_same_kernel() {
    const GAMMA: f64 = 0.3;
    // Rows are stored sparsely only below a density threshold, so both sides are tested.
    for (column_count, density) in [(500, 0.01), (9, 0.6)] {
        let mut random = create_rng(0, "test");
        let mut x = Array2::zeros((70, column_count));
        let (mut starts, mut indices, mut values) = (vec![0, 0], Vec::new(), Vec::new());
        for row in 1..x.nrows() {
            for column in 0..column_count {
                if random.random_bool(density) {
                    x[[row, column]] = random.random_range(-1.0..2.0);
                    indices.push(column as u32);
                    values.push(x[[row, column]]);
                }
            }
            starts.push(values.len());
        }
        let representations: [Features; 2] =
            [(&x).into(), Csr::new(column_count, &starts, &indices, &values).unwrap().into()];
        let dots: Array2<f64> = x.dot(&x.t());
        let distance = |(i, j)| dots[[i, i]] + dots[[j, j]] - 2.0 * dots[[i, j]];
        for (kernel, expected) in [
            (Kernel::Linear, dots.clone()),
            (Kernel::Poly, dots.mapv(|dot| (GAMMA * dot + 0.5).powi(3))),
            (Kernel::Sigmoid, dots.mapv(|dot| (GAMMA * dot + 0.5).tanh())),
            (
                Kernel::Rbf,
                Array2::from_shape_fn(dots.dim(), |index| (-GAMMA * distance(index)).exp()),
            ),
        ] {
            for (left, right) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                let actual = kernel_matrix(
                    representations[left],
                    representations[right],
                    kernel,
                    GAMMA,
                    3,
                    0.5,
                )
                .unwrap();
                let is_close = actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-10);
                assert!(
                    is_close,
                    "{kernel:?} of representations {left} and {right} with {column_count} columns"
                );
            }
        }
    }
}

#[test]
fn arena_shrinks_to_fit_address_space() {
    let len = Arena::new(usize::MAX / 2).unwrap().bytes() / size_of::<f64>();
    assert!(0 < len && len < usize::MAX / 32);
}

#[test]
fn matmul_path_preserves_small_distances_and_symmetry() {
    let mut random = create_rng(0, "test");
    let mut x = Array2::from_shape_simple_fn((75, 100), || random.random_range(-1e3..1e3));
    let first = x.row(0).to_owned();
    x.row_mut(40).assign(&first);
    x.row_mut(74).assign(&(first + 1e-3));
    for (kernel, gamma) in [(Kernel::Rbf, 1e4), (Kernel::Rbf, 1e-8), (Kernel::Poly, 1e-6)] {
        let mirrored = kernel_matrix(&x, &x, kernel, gamma, 3, 0.5).unwrap();
        assert_eq!(mirrored, kernel_matrix(&x, &x.clone(), kernel, gamma, 3, 0.5).unwrap());
        for ((i, j), value) in mirrored.indexed_iter().filter(|_| kernel == Kernel::Rbf) {
            let expected = (-gamma * (&x.row(i) - &x.row(j)).pow2().sum()).exp();
            assert!((value - expected).abs() < 1e-9, "{value} at {i}, {j}");
        }
    }
}
