//! Serves a model that Python saved: `cargo run --example serve MODEL NAME=VALUE...`.
//!
//! The values are raw, in any order. A model whose columns have no names takes bare numbers.

use std::error::Error;

use ndarray::Array2;
use probsvm::{Pvm, Table};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (path, fields) =
        arguments.split_first().ok_or("pass a model file, then the values of one row")?;
    let model = Pvm::load(path)?;
    let named: Option<Vec<(&str, &str)>> =
        fields.iter().map(|field| field.split_once('=')).collect();
    let probabilities = match named {
        Some(record) => model.predict_proba(&model.code(&Table::record(record))?)?,
        None => {
            let values: Vec<f64> =
                fields.iter().map(|field| field.parse()).collect::<Result<_, _>>()?;
            model.predict_proba(&Array2::from_shape_vec((1, values.len()), values)?)?
        }
    };
    println!("{:.4}", probabilities.row(0));
    Ok(())
}
