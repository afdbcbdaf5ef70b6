//! Raw tables, from Rust.

use ndarray::array;
use probsvm::{
    Cell, Column, ColumnType, Dataset, Kind, ModelFile, Pvm, Reason, Result, Schema, Svc, Table,
};
use serde_json::{Value, json};

const ROW_COUNT: usize = 90;

/// The class follows the plan, unless the age is high.
fn generate_customers() -> (Table, Vec<usize>) {
    let age = |row: usize| 20 + row * 37 % 60;
    let ages = (0..ROW_COUNT).map(|row| if row == 4 { "?".into() } else { age(row).to_string() });
    let table = Table::new()
        .with("id", (0..ROW_COUNT).map(|row| format!("c{row}")))
        .with("age", ages)
        .with("plan", (0..ROW_COUNT).map(|row| (row != 7).then_some(["basic", "plus"][row % 2])))
        .with("since", (0..ROW_COUNT).map(|row| format!("2020-03-{:02}", 1 + row % 7)));
    (table, (0..ROW_COUNT).map(|row| usize::from(row % 2 == 1 || age(row) > 65)).collect())
}

#[test]
fn a_model_fits_on_a_raw_table_and_serves_a_record_by_name() -> Result<()> {
    let (table, y) = generate_customers();
    let fitted = Pvm::builder().fit(&Dataset::new(&table.code()?, &y))?;
    let model = Pvm::from_bytes(&fitted.to_bytes()?)?;
    let kinds: Vec<_> = model.schema().unwrap().fields().iter().map(|f| f.kind.clone()).collect();
    let plans = Kind::Categories(vec!["basic".into(), "plus".into()].into());
    assert_eq!(kinds, [Kind::LeftOut(Reason::Identifiers), Kind::Numbers, plans, Kind::Dates]);
    assert_eq!(model.feature_names(), Some(vec!["id", "age", "plan", "since"]));

    let expected = fitted.predict_proba(&fitted.code(&table)?)?;
    assert!(expected[[0, 0]] > 0.7 && expected[[1, 1]] > 0.7);
    let values =
        [("since", Cell::from("2020-03-02")), ("plan", " Plus".into()), ("age", 57.into())];
    let posted = json!({"age": 57, "plan": "plus", "since": "2020-03-02", "tags": ["new"]});
    for record in [Table::record(values), Table::from_json(&posted)?] {
        assert_eq!(model.predict_proba(&model.code(&record)?)?.row(0), expected.row(1));
    }
    // Both forms have four columns here, and a plain matrix is still read as one-hot.
    let indicators = array![[57.0, 0.0, 1.0, 1_583_107_200.0]];
    assert_eq!(model.predict_proba(&indicators)?.row(0), expected.row(1));
    let two_plans = model.predict(&array![[57.0, 1.0, 1.0, 0.0]]).unwrap_err();
    assert!(two_plans.to_string().contains("bad indicators for column 'plan'"));
    let absent = model.code(&Table::record([("age", 57)])).unwrap_err();
    assert!(absent.to_string().contains("lacks the columns 'plan', 'since'"));
    Ok(())
}

#[test]
fn the_coded_matrix_has_codes_seconds_and_missing_values() -> Result<()> {
    let schema = Schema::infer(&generate_customers().0, None)?;
    let rows = Table::new()
        .with("plan", [Some("plus"), Some("trial"), None])
        .with("since", ["1970-01-02", "n/a", "1970-01-01T00:00"])
        .with("age", [Cell::from(30.5), "1200,5".into(), Cell::Gap]);
    let actual = schema.read(&rows)?.matrix().mapv(|value| (!value.is_nan()).then_some(value));
    let expected = array![
        [None, Some(30.5), Some(1.0), Some(86_400.0)],
        [None, Some(1200.5), Some(-1.0), None],
        [None, None, None, Some(0.0)]
    ];
    assert_eq!(actual, expected);
    let ragged = schema.read(&rows.with("extra", [1])).unwrap_err();
    assert!(ragged.to_string().contains("'extra' has 1 values"));
    Ok(())
}

#[test]
fn rows_that_another_schema_read_are_rejected() -> Result<()> {
    let code = |levels: [i32; 4]| Table::new().with("a", Column::from(levels).categorical()).code();
    let (first, second, y) = (code([1, 2, 1, 2])?, code([2, 3, 2, 3])?, [0, 1, 0, 1]);
    let model = Svc::builder().fit(&Dataset::new(&first, &y))?;
    assert_eq!(model.predict(&first)?.to_vec(), y);
    assert!(model.predict(&second).unwrap_err().to_string().contains("another schema"));
    let mixed = Pvm::builder().fit(&Dataset::new(&first, &y).validation(&second, &y));
    assert!(mixed.unwrap_err().to_string().contains("schema of X"));
    Ok(())
}

#[test]
fn a_file_of_format_1_serves_raw_records_with_its_old_outputs() -> Result<()> {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format_1/pickles");
    let record: Value =
        serde_json::from_slice(&std::fs::read(format!("{directory}/expected.json"))?).unwrap();
    let columns = record["inputs"]["table"].as_object().unwrap();
    let rows = (0..6).map(|row| {
        let mut values: Value = columns.iter().map(|(name, c)| (name, c[row].clone())).collect();
        values["wait"] = format!("00:{:02}", values["wait"].as_u64().unwrap() / 60).into();
        values
    });
    let table = Table::from_json(&rows.collect())?;
    let pvm = Pvm::load(format!("{directory}/pvm_table.safetensors"))?;
    let svc = Svc::load(format!("{directory}/svc_table.safetensors"))?;
    // Saved again, the model has a schema in place of its annotations.
    let pvm = Pvm::from_bytes(&pvm.to_bytes()?)?;
    for (name, actual) in [
        ("pvm_table", pvm.predict_proba(&pvm.code(&table)?)?),
        ("svc_table", svc.predict_proba(&svc.code(&table)?)?),
    ] {
        let expected = &record["models"][name]["outputs"]["predict_proba"];
        for ((row, class), p) in actual.indexed_iter() {
            assert!((p - expected[row][class].as_f64().unwrap()).abs() < 1e-5, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_file_gives_its_sizes_and_labels() -> Result<()> {
    let coded = Table::new().with("plan", ["plus", "basic", "trial"]).code()?;
    let svc = Svc::builder().fit(&Dataset::new(&coded, &[0, 1, 1]))?;
    for (annotations, labels) in [
        (json!({"labels": ["no", "yes"]}), ["no", "yes"]),
        (json!({"labels": [-1, 7]}), ["-1", "7"]),
        (Value::Null, ["0", "1"]),
    ] {
        let file = ModelFile { model: probsvm::Model::Svc(svc.clone()), annotations };
        assert_eq!((file.model.n_features(), file.model.n_classes()), (1, 2));
        assert_eq!(file.labels(), labels);
    }
    Ok(())
}

#[test]
fn a_model_reads_text_and_declared_types() -> Result<()> {
    let write_review = |row: usize| {
        let (verdict, item) = (["awful", "lovely"][row % 2], ["lamp", "desk", "chair"][row % 3]);
        format!("the {item} from order {row} is {verdict}")
    };
    let table = Table::new()
        .with("review", (0..ROW_COUNT).map(write_review))
        .with("shop", (0..ROW_COUNT).map(|row| row as u32 % 5))
        .with_column_type("shop", ColumnType::Categorical)?;
    let y: Vec<usize> = (0..ROW_COUNT).map(|row| row % 2).collect();
    let model = Pvm::builder().fit(&Dataset::new(&table.code()?, &y))?;
    let model = Pvm::from_bytes(&model.to_bytes()?)?;
    let types: Vec<_> = model.schema().unwrap().fields().iter().map(|f| f.column_type()).collect();
    assert_eq!(types, [ColumnType::Text, ColumnType::Categorical]);

    let record = model.code(&Table::from_json(&json!({"review": "A lovely desk", "shop": 2}))?)?;
    assert_eq!(model.predict(&record)?[0], 1);
    let words = model.explain_words(&record)?;
    assert_eq!(
        words.iter().max_by(|a, b| a.values[1].total_cmp(&b.values[1])).unwrap().word,
        "lovely"
    );
    let one_hot = model.predict(&array![[0.0, 0.0, 1.0, 0.0, 0.0]]).unwrap_err();
    assert!(one_hot.to_string().contains("raw values of column 'review'"));
    Ok(())
}
