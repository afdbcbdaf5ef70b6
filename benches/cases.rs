//! Times the crate on a case that `speed.py` or `formulations.py` wrote, and prints the seconds
//! as JSON.

use std::error::Error;
use std::time::Instant;

use ndarray::{Array2, s};
use probsvm::{
    Dataset, NuSvc, NuSvr, OneClassSvm, Pvm, RegressionDataset, Svc, Svr, UnlabelledDataset,
};
use safetensors::SafeTensors;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Params {
    c: f64,
    gamma: f64,
    svc_c: f64,
    svc_gamma: f64,
}

#[derive(Deserialize)]
struct Formulation {
    estimator: String,
    #[serde(rename = "C")]
    c: f64,
    nu: f64,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Case {
    Classifiers(Params),
    Formulation(Formulation),
}

fn measure_median_seconds<R>(operation: impl Fn() -> probsvm::Result<R>) -> probsvm::Result<f64> {
    let mut seconds = Vec::new();
    while seconds.len() < 3 || seconds.iter().sum::<f64>() < 0.1 {
        let start = Instant::now();
        std::hint::black_box(operation()?);
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[seconds.len() / 2])
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [path, case] = &arguments[..] else {
        eprintln!("benches/speed.py and benches/formulations.py run this bench");
        return Ok(());
    };
    let (bytes, case): (_, Case) = (std::fs::read(path)?, serde_json::from_str(case)?);
    let tensors = SafeTensors::deserialize(&bytes)?;
    let read_matrix = |name| -> Result<Array2<f64>, Box<dyn Error>> {
        let tensor = tensors.tensor(name)?;
        let values = tensor.data().as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
        Ok(Array2::from_shape_vec((tensor.shape()[0], tensor.shape()[1]), values)?)
    };
    let (x, x_new) = (read_matrix("x")?, read_matrix("new")?);
    let targets: Vec<f64> = read_matrix("y")?.into_iter().collect();
    let seconds = match case {
        Case::Classifiers(params) => time_classifiers(&params, &x, &targets, &x_new)?,
        Case::Formulation(case) => time_formulation(&case, &x, &targets, &x_new)?,
    };
    println!("{seconds}");
    Ok(())
}

fn to_labels(targets: &[f64]) -> Vec<usize> {
    targets.iter().map(|&label| label as usize).collect()
}

fn time_classifiers(
    params: &Params,
    x: &Array2<f64>,
    targets: &[f64],
    x_new: &Array2<f64>,
) -> probsvm::Result<Value> {
    let y = to_labels(targets);
    let data = Dataset::new(x, &y);
    let pvm = Pvm::builder().c(params.c).gamma(params.gamma);
    let svc = Svc::builder().c(params.svc_c).gamma(params.svc_gamma);
    let (pvm_model, svc_model) = (pvm.fit(&data)?, svc.fit(&data)?);
    Ok(json!({
        "S2": measure_median_seconds(|| pvm.fit(&data))?,
        "S3": measure_median_seconds(|| pvm_model.predict_proba(x_new))?,
        "S4": measure_median_seconds(|| pvm_model.predict_proba(x_new.slice(s![..1, ..])))?,
        "S5 fit": measure_median_seconds(|| svc.fit(&data))?,
        "S5 predict": measure_median_seconds(|| svc_model.predict(x_new))?,
    }))
}

fn time_formulation(
    case: &Formulation,
    x: &Array2<f64>,
    targets: &[f64],
    x_new: &Array2<f64>,
) -> probsvm::Result<Value> {
    macro_rules! time_model {
        ($builder:expr, $data:expr) => {{
            let model = $builder.fit(&$data)?;
            json!({
                "fit": measure_median_seconds(|| $builder.fit(&$data))?,
                "predict": measure_median_seconds(|| model.predict(x_new))?,
            })
        }};
    }
    let (y, regression_data) = (to_labels(targets), RegressionDataset::new(x, targets));
    Ok(match case.estimator.as_str() {
        "NuSVC" => time_model!(NuSvc::builder().nu(case.nu), Dataset::new(x, &y)),
        "SVR" => time_model!(Svr::builder().c(case.c), regression_data),
        "NuSVR" => time_model!(NuSvr::builder().nu(case.nu).c(case.c), regression_data),
        _ => time_model!(OneClassSvm::builder().nu(case.nu), UnlabelledDataset::new(x)),
    })
}
