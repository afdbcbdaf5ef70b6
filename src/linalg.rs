//! Dense linear algebra from faer, always single-threaded so that results are reproducible.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, inverse};
use faer::linalg::evd;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::traits::RealField;
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// Replaces the lower triangle by its Cholesky factor; `None` if the matrix is not positive
/// definite.
pub(crate) fn cholesky<T: RealField>(matrix: &mut Mat<T>) -> Option<()> {
    let scratch =
        factor::cholesky_in_place_scratch::<T>(matrix.nrows(), Par::Seq, Default::default());
    let mut memory = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut memory);
    factor::cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        Par::Seq,
        stack,
        Default::default(),
    )
    .ok()
    .map(drop)
}

/// Extends `inverse`, the inverse Cholesky factor of a matrix's leading block, by the rows for the
/// appended `columns`. `None` if the matrix is not positive definite.
pub(crate) fn extend_inverse_factor(inverse: MatMut<f64>, columns: MatRef<f64>) -> Option<()> {
    let leading_size = columns.nrows() - columns.ncols();
    let (above, _, left, mut corner) = inverse.split_at_mut(leading_size, leading_size);
    let (cross, diagonal_block) = columns.split_at_row(leading_size);
    let multiply_triangular = |triangle: MatRef<f64>, shape, right: MatRef<f64>| {
        let (mut out, full) =
            (Mat::zeros(leading_size, right.ncols()), BlockStructure::Rectangular);
        triangular::matmul(
            &mut out,
            full,
            Accum::Replace,
            triangle,
            shape,
            right,
            full,
            1.0,
            Par::Seq,
        );
        out
    };
    let factor = multiply_triangular(above.as_ref(), BlockStructure::TriangularLower, cross);
    let mut schur_complement = diagonal_block - multiply(factor.transpose(), factor.as_ref());
    cholesky(&mut schur_complement)?;
    invert_lower_triangular(corner.as_mut(), schur_complement.as_ref(), Par::Seq);
    let solved = multiply_triangular(
        above.as_ref().transpose(),
        BlockStructure::TriangularUpper,
        factor.as_ref(),
    );
    faer::linalg::matmul::matmul(left, Accum::Replace, corner, solved.transpose(), -1.0, Par::Seq);
    Some(())
}

/// Solves a positive definite system in place.
pub(crate) fn solve(mut matrix: Mat<f64>, right: &mut [f64]) -> Option<()> {
    cholesky(&mut matrix)?;
    let mut right = MatMut::from_column_major_slice_mut(right, matrix.nrows(), 1);
    solve_lower_triangular_in_place(matrix.as_ref(), right.as_mut(), Par::Seq);
    solve_upper_triangular_in_place(matrix.transpose(), right, Par::Seq);
    Some(())
}

/// The inverse of a positive definite matrix.
pub(crate) fn invert<T: RealField + Copy>(mut matrix: Mat<T>) -> Option<Mat<T>> {
    cholesky(&mut matrix)?;
    let size = matrix.nrows();
    let mut result = Mat::zeros(size, size);
    let mut memory = MemBuffer::new(inverse::inverse_scratch::<T>(size, Par::Seq));
    inverse::inverse(result.as_mut(), matrix.as_ref(), Par::Seq, MemStack::new(&mut memory));
    mirror_lower_triangle(result.as_mut());
    Some(result)
}

/// Copies the lower triangle of a square matrix to its upper triangle.
pub(crate) fn mirror_lower_triangle<T: Copy>(mut matrix: MatMut<T>) {
    for j in 1..matrix.ncols() {
        for i in 0..j {
            matrix[(i, j)] = matrix[(j, i)];
        }
    }
}

/// The eigenvalues of a symmetric matrix, and its eigenvectors as columns.
pub(crate) fn symmetric_eigen(matrix: MatRef<f64>) -> Option<(Vec<f64>, Mat<f64>)> {
    let size = matrix.nrows();
    let (mut values, mut vectors) = (Diag::zeros(size), Mat::zeros(size, size));
    let (compute_vectors, params) = (evd::ComputeEigenvectors::Yes, Default::default());
    let mut memory = MemBuffer::new(evd::self_adjoint_evd_scratch::<f64>(
        size,
        compute_vectors,
        Par::Seq,
        params,
    ));
    let stack = MemStack::new(&mut memory);
    evd::self_adjoint_evd(matrix, values.as_mut(), Some(vectors.as_mut()), Par::Seq, stack, params)
        .ok()?;
    Some((values.column_vector().iter().copied().collect(), vectors))
}

pub(crate) fn multiply<T: RealField>(left: MatRef<T>, right: MatRef<T>) -> Mat<T> {
    let mut result = Mat::zeros(left.nrows(), right.ncols());
    faer::linalg::matmul::matmul(result.as_mut(), Accum::Replace, left, right, T::one(), Par::Seq);
    result
}

/// Adds `factor · A Aᵀ` to the lower triangle of `sum`.
pub(crate) fn add_outer_product(sum: MatMut<f64>, a: MatRef<f64>, factor: f64) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(sum, lower, Accum::Add, a, full, a.transpose(), full, factor, Par::Seq);
}

/// `L⁻¹ right`, where `L` is the Cholesky factor of `matrix`.
pub(crate) fn solve_by_factor(mut matrix: Mat<f64>, mut right: Mat<f64>) -> Option<Mat<f64>> {
    cholesky(&mut matrix)?;
    solve_lower_triangular_in_place(matrix.as_ref(), right.as_mut(), Par::Seq);
    Some(right)
}

/// The index of the largest value; the lowest index on a tie.
pub(crate) fn argmax(values: impl IntoIterator<Item = f64>) -> usize {
    let best = values
        .into_iter()
        .enumerate()
        .reduce(|best, next| if next.1 > best.1 { next } else { best });
    best.map_or(0, |best| best.0)
}
