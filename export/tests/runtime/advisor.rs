//! The advisor, on policies of the form that the trainer writes for a user's own problem.

use rlopt::{Advisor, AlignedBytes, Error, Model};
use rlopt_export::graph::Dense;
use rlopt_export::policy::{HostPolicy, NumberScale};
use rlopt_export::{Precision, compile};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A policy of the features `a` and `b`, each of which counts as 1 from 1 upwards, and else as 0. A
/// logit is `a × per_a + b × per_b`, for each pair of `weights`.
pub fn policy(form: HostPolicy, weights: &[[f32; 2]]) -> AlignedBytes {
    let column = |feature: usize| weights.iter().map(move |pair| pair[feature]);
    let all = column(0).chain(column(1)).chain(vec![0.0; 2 * weights.len()]).collect();
    let layers = vec![Dense { weights: all, bias: vec![0.0; weights.len()], relu: false }];
    let graph =
        form.graph(&["a".into(), "b".into()], &[vec![1.0], vec![1.0]], layers, "action", 1.0);
    compile(&graph.unwrap(), Precision::F32, &[]).unwrap()
}

pub const CHOICE: HostPolicy = HostPolicy { has_candidates: false, number: None };
const CANDIDATES: HostPolicy = HostPolicy { has_candidates: true, number: None };
const NUMBER: HostPolicy =
    HostPolicy { has_candidates: false, number: Some(NumberScale { centre: 100.0, spread: 5.0 }) };

/// The lines that an advisor logs.
fn record(model: &[u8], seed: &str, work: impl FnOnce(&mut Advisor)) -> Vec<Value> {
    let folder = TempDir::new().unwrap();
    let (path, log) = (folder.path().join("model"), folder.path().join("log"));
    std::fs::write(&path, model).unwrap();
    let path = if model.is_empty() { "".as_ref() } else { path.as_path() };
    work(&mut Advisor::open(path, &log, seed).unwrap());
    let text = std::fs::read_to_string(log).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_heuristic_stands_wherever_the_model_cannot_be_asked() {
    let file = policy(CHOICE, &[[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]]);
    let decide = |features: &[(&str, f64)], actions| {
        let mut advisor = Advisor::new(Model::load(&file).unwrap()).unwrap();
        // This decision's features must not linger.
        advisor.set("a", 0.0);
        advisor.set("b", 0.0);
        assert_eq!(advisor.choose(3, 7), 0);
        features.iter().for_each(|&(name, value)| advisor.set(name, value));
        (advisor.choose(actions, 7), advisor.close())
    };
    assert_eq!(decide(&[("b", 0.0), ("new", 1.0), ("a", 1.0)], 3), (1, Ok(())));
    assert_eq!(decide(&[("a", 1.0), ("b", 0.0), ("b", 1.0)], 3), (2, Ok(())));
    let passed_over = (7, Err(Error::WrongFeatures));
    assert_eq!(decide(&[("a", 1.0), ("a", 1.0)], 3), passed_over);
    assert_eq!(decide(&[("a", 1.0), ("b", f64::NAN)], 3), passed_over);
    assert_eq!(decide(&[("a", 1.0), ("b", 1.0)], 2), passed_over);
}

#[test]
fn without_a_model_the_heuristic_is_recorded_whatever_the_seed() {
    let lines = record(&[], "3", |advisor| {
        advisor.set("a \"b\"\n", 1e300);
        advisor.set("c", f64::NAN);
        assert_eq!(advisor.choose(3, 2), 2);
        advisor.cost(1.5);
        advisor.cost(1.0);
        advisor.set("dropped", 1.0);
        assert_eq!(advisor.choose_candidate(4), 4);
        advisor.cost(9.0);
        advisor.set("shared", -0.25);
        for value in [1.0, 2.0] {
            advisor.candidate();
            advisor.set("own", value);
        }
        assert_eq!(advisor.choose_candidate(1), 1);
        assert_eq!(advisor.choose_number(0.1), 0.1);
        advisor.set("dropped", 1.0);
        advisor.total(12345678901234.5);
    });
    let expected = [
        json!({"a \"b\"\n": 1e300, "c": "NaN", "action": 2, "probability": 1, "cost": 2.5}),
        json!({"shared": -0.25, "candidates": [{"own": 1}, {"own": 2}], "action": 1, "probability": 1}),
        json!({"action": 0.1, "probability": 1}),
        json!({"cost": 12345678901234.5}),
    ];
    assert_eq!(lines, expected);
}

#[test]
fn choices_and_candidates_are_drawn_with_the_probabilities_that_are_logged() {
    let (ln2, ln5) = (2f32.ln(), 5f32.ln());
    let choices = record(&policy(CHOICE, &[[ln2, 0.0], [0.0, ln5], [0.0, 0.0]]), "1", |advisor| {
        for _ in 0..8000 {
            advisor.set("a", 1.0);
            advisor.set("b", 1.0);
            advisor.choose(3, 0);
        }
    });
    let candidates = record(&policy(CANDIDATES, &[[ln2, ln5]]), "1", |advisor| {
        for _ in 0..8000 {
            for [a, b] in [[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]] {
                advisor.candidate();
                advisor.set("a", a);
                advisor.set("b", b);
            }
            advisor.choose_candidate(0);
        }
    });
    for lines in [choices, candidates] {
        for (action, share) in [0.25, 0.625, 0.125].into_iter().enumerate() {
            let taken = Vec::from_iter(lines.iter().filter(|line| line["action"] == action));
            assert!(
                (taken.len() as f64 / 8000.0 - share).abs() < 0.02,
                "{action}: {}",
                taken.len()
            );
            assert!(
                taken.iter().all(|it| (it["probability"].as_f64().unwrap() - share).abs() < 1e-5)
            );
        }
    }
}

#[test]
fn a_candidate_has_the_shared_features_but_not_those_of_the_one_before() {
    let file = policy(CANDIDATES, &[[1.0, 1.0]]);
    let mut advisor = Advisor::new(Model::load(&file).unwrap()).unwrap();
    let mut decide = |values: &[Option<f64>]| {
        advisor.set("a", 1.0);
        for value in values {
            advisor.candidate();
            value.iter().for_each(|&value| advisor.set("b", value));
        }
        advisor.choose_candidate(0)
    };
    assert_eq!(decide(&[Some(0.0), Some(1.0), Some(1.0)]), 1);
    assert_eq!(decide(&[Some(0.0), Some(1.0), None]), 0);
}

#[test]
fn a_number_is_drawn_from_the_density_that_is_logged() {
    let file = policy(NUMBER, &[[2.0, 0.0]]);
    let numbers = |seed, count| {
        record(&file, seed, |advisor| {
            for _ in 0..count {
                advisor.set("a", 1.0);
                advisor.set("b", 1.0);
                advisor.choose_number(0.0);
            }
        })
    };
    assert_eq!(numbers("", 1)[0]["action"], 110);
    let (mut sum, mut squares) = (0.0, 0.0);
    for line in numbers("1", 8000) {
        let distance = (line["action"].as_f64().unwrap() - 110.0) / 5.0;
        let density = (-0.5 * distance * distance).exp() / (5.0 * std::f64::consts::TAU.sqrt());
        assert!((line["probability"].as_f64().unwrap() / density - 1.0).abs() < 1e-4);
        (sum, squares) = (sum + distance / 8000.0, squares + distance * distance / 8000.0);
    }
    assert!(sum.abs() < 0.04 && (squares - 1.0).abs() < 0.05, "{sum} {squares}");
}

#[test]
fn failures_name_their_file_and_their_cause() {
    let error = |model, log, seed| Advisor::open(model, log, seed).unwrap_err().to_string();
    assert_eq!(error("/", "", ""), "/: not a regular file");
    assert!(error("", "/no/such/log", "").starts_with("/no/such/log: No such file"));
    assert_eq!(error("", "", "-1"), Error::BadSeed.to_string());
    let mut advisor = Advisor::open("", "/dev/full", "").unwrap();
    advisor.total(1.0);
    assert_eq!(advisor.close(), Err(Error::Log));
}
