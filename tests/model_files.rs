//! Model files, from Rust.

use ndarray::{Array2, Array3, array};
use probsvm::{
    ComparisonSvm, Comparisons, Dataset, Error, Model, ModelFile, MulticlassSvm, NuSvc, NuSvr,
    OneClassSvm, Pvm, RegressionDataset, Svc, SvmGrid, Svr, UnlabelledDataset,
};
use serde_json::Value;

fn flatten_numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(flatten_numbers).collect(),
        number => vec![number.as_f64().unwrap()],
    }
}

#[test]
fn python_files_reproduce_their_predictions() -> probsvm::Result<()> {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format_1");
    let names = ["pvm", "pvm_lp", "pvm_shaped", "multiclass_svm", "svm_grid", "svc", "svc_sparse"];
    for name in names.into_iter().chain(["pvm_mixed", "pvm_limited", "comparison_svm"]) {
        let bytes = std::fs::read(format!("{directory}/{name}.safetensors"))?;
        let record: Value =
            serde_json::from_slice(&std::fs::read(format!("{directory}/{name}.json"))?).unwrap();
        let (file, rows) = (ModelFile::from_bytes(&bytes)?, flatten_numbers(&record["rows"]));
        let x = &Array2::from_shape_vec((4, rows.len() / 4), rows).unwrap();
        let (method, actual) = match &file.model {
            Model::Pvm(pvm) => ("predict_proba", pvm.predict_proba(x)?.into_dyn()),
            Model::Svc(svc) => ("predict_proba", svc.predict_proba(x)?.into_dyn()),
            Model::MulticlassSvm(svm) => {
                ("decision_function", svm.decision_function(x)?.into_dyn())
            }
            Model::SvmGrid(grid) => ("decision_function", grid.decision_function(x)?.into_dyn()),
            Model::ComparisonSvm(svm) => {
                let pairs = x.to_shape((4, 2, x.ncols() / 2)).unwrap();
                ("decision_function", svm.decision_function(&pairs)?.into_dyn())
            }
            _ => unreachable!(),
        };
        let expected = flatten_numbers(&record[method]);
        assert_eq!(actual.len(), expected.len(), "{name}");
        assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{name}");
        assert_eq!(ModelFile::from_bytes(&file.to_bytes()?)?.annotations, file.annotations);
    }
    let file = ModelFile::load(format!("{directory}/pvm.safetensors"))?;
    assert_eq!(file.annotations["labels"], serde_json::json!(["ant", "bee", "cat"]));
    Ok(())
}

#[test]
fn every_model_round_trips() -> probsvm::Result<()> {
    let x = &Array2::from_shape_fn((30, 2), |(i, j)| (i % 3) as f64 + ((i * (j + 2)) as f64).sin());
    let y: Vec<usize> = (0..30).map(|i| i % 3).collect();
    let (data, directory) = (Dataset::new(x, &y), tempfile::tempdir()?);
    let path = directory.path().join("model");
    let pairs: &Array3<f64> = &array![[[0.0], [3.0]], [[5.0], [1.0]], [[2.0], [3.0]]];
    macro_rules! round_trip {
        ($type:ident, $model:expr, $method:ident($x:expr)) => {
            let model = $model?;
            model.save(&path)?;
            let loaded = $type::load(&path)?;
            assert_eq!(loaded.$method($x)?, model.$method($x)?);
            assert_eq!(loaded.to_bytes()?, model.to_bytes()?);
        };
    }
    let (svm, weights) = (MulticlassSvm::builder(), array![[1.0, 2.0, 3.0]]);
    round_trip!(Pvm, Pvm::builder().fit(&data), predict_proba(x));
    round_trip!(MulticlassSvm, svm.fit(&data), decision_function(x));
    round_trip!(SvmGrid, svm.fit_grid(&data, weights.view()), decision_function(x));
    round_trip!(Svc, Svc::builder().probability(true).fit(&data), predict_proba(x));
    round_trip!(NuSvc, NuSvc::builder().probability(true).fit(&data), predict_proba(x));
    let targets = x.column(0).to_vec();
    let regression_data = RegressionDataset::new(x, &targets);
    round_trip!(Svr, Svr::builder().fit(&regression_data), predict(x));
    round_trip!(NuSvr, NuSvr::builder().fit(&regression_data), predict(x));
    round_trip!(
        OneClassSvm,
        OneClassSvm::builder().fit(&UnlabelledDataset::new(x)),
        score_samples(x)
    );
    let comparisons = Comparisons::new(pairs, &[1, -1, 0]);
    let hard_margin = ComparisonSvm::builder().c(f64::INFINITY);
    round_trip!(ComparisonSvm, hard_margin.fit(&comparisons), decision_function(pairs));

    let wrong_kind = Pvm::load(&path).unwrap_err();
    assert!(matches!(wrong_kind, Error::ModelFile(cause) if cause.contains("comparison_svm")));
    Ok(())
}
