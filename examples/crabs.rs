//! Class probabilities for rock crabs: `cargo run --release --example crabs`.

use std::error::Error;

use ndarray::{Array2, Axis};
use probsvm::{Dataset, Pvm};

const CLASSES: [&str; 4] = ["F.B", "F.O", "M.B", "M.O"];

fn main() -> Result<(), Box<dyn Error>> {
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    for line in include_str!("data/crabs.csv").lines().skip(1) {
        let (measurements, label) = line.rsplit_once(',').ok_or("a line has no label")?;
        for value in measurements.split(',') {
            values.push(value.parse::<f64>()?);
        }
        labels.push(CLASSES.iter().position(|&class| class == label).ok_or("an unknown label")?);
    }
    let x = Array2::from_shape_vec((labels.len(), 5), values)?;
    let (test_rows, training_rows): (Vec<usize>, Vec<usize>) =
        (0..labels.len()).partition(|row| row % 20 == 10);
    let y: Vec<usize> = training_rows.iter().map(|&row| labels[row]).collect();

    let model = Pvm::builder().fit(&Dataset::new(&x.select(Axis(0), &training_rows), &y))?;
    let probabilities = model.predict_proba(&x.select(Axis(0), &test_rows))?;

    println!("truth  {CLASSES:?}");
    for (&row, row_probabilities) in test_rows.iter().zip(probabilities.rows()) {
        println!("{}    {row_probabilities:.3}", CLASSES[labels[row]]);
    }
    Ok(())
}
