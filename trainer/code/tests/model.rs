//! The T5 against `transformers`. `scripts/t5_fixtures.py` wrote the fixtures.

use std::path::{Path, PathBuf};
use std::{env, fs};

use rand::{RngExt, SeedableRng};
use rlopt_code::model::{Decoding, Model, hub};
use rlopt_learn::Random;
use serde::Deserialize;
use tch::Tensor;

#[derive(Deserialize)]
struct Answers {
    sources: Vec<String>,
    targets: Vec<String>,
    tokens: Vec<i64>,
    stride: i64,
    outputs: Vec<Vec<i64>>,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn slices(rows: &[Vec<i64>]) -> Vec<&[i64]> {
    rows.iter().map(Vec::as_slice).collect()
}

/// Returns the largest difference between the logits.
fn assert_answers(model: &Model, folder: &Path) -> f64 {
    let answers: Answers = rlopt_support::files::read_json(&folder.join("answers.json")).unwrap();
    let [sources, targets] = [answers.sources, answers.targets].map(|texts| {
        texts.iter().map(|text| model.tokenizer.encode(text).unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(sources[1], answers.tokens);
    let (sources, _guard) = (slices(&sources), tch::no_grad_guard());
    let logits =
        model.logits(&model.states(model.encode(&sources, false), &slices(&targets), false));
    let expected = &Tensor::read_safetensors(folder.join("logits.safetensors")).unwrap()[0].1;
    let difference =
        (logits.slice(0, 0, None, answers.stride) - expected).abs().max().double_value(&[]);
    assert!(difference < 1e-3, "{difference}");

    let cached = model.generate(&sources, 1, 12, Decoding::Greedy);
    for ((source, cached), theirs) in sources.iter().zip(cached).zip(answers.outputs) {
        assert!(!cached.is_empty() && theirs.starts_with(&cached), "{cached:?} {theirs:?}");
        let uncached =
            model.logits(&model.states(model.encode(&[source], false), &[&cached], false));
        assert_eq!(Vec::<i64>::try_from(uncached.argmax(1, false)).unwrap(), cached);
    }
    difference
}

#[test]
fn both_kinds_of_t5_match_transformers_also_once_saved() {
    for name in ["codet5", "legacy"] {
        let (model, saved) = (Model::read(&fixture(name)).unwrap(), tempfile::tempdir().unwrap());
        assert_answers(&model, &fixture(name));
        model.write(saved.path()).unwrap();
        assert_answers(&Model::read(saved.path()).unwrap(), &fixture(name));
        let code = "template <s> void f() {\n\t\"é\";  }";
        assert_eq!(model.tokenizer.decode(&model.tokenizer.encode(code).unwrap()).unwrap(), code);
    }
}

#[test]
#[ignore = "needs RLOPT_T5, a model, and RLOPT_T5_ANSWERS from scripts/t5_fixtures.py"]
fn a_real_model_matches_transformers() {
    let [name, answers] =
        ["RLOPT_T5", "RLOPT_T5_ANSWERS"].map(|it| PathBuf::from(env::var(it).unwrap()));
    let folder = if name.exists() { name } else { hub::fetch(&name).unwrap() };
    let model = Model::read(&folder).unwrap();
    println!("largest difference: {:.1e}", assert_answers(&model, &answers));
}

#[test]
fn samples_come_from_the_top_k_whenever_others_end() {
    let sample = |model: &Model, sources: &[Vec<i64>]| {
        model.generate(&slices(sources), 16, 60, Decoding::TopK(5, &mut Random::seed_from_u64(0)))
    };
    let (model, folder) = (Model::read(&fixture("legacy")).unwrap(), tempfile::tempdir().unwrap());
    let sources = ["a", "int add(int a, int b)"].map(|text| model.tokenizer.encode(text).unwrap());
    // A token that it often writes becomes its end mark.
    let all = sample(&model, &sources).concat();
    let end = all.iter().max_by_key(|&token| all.iter().filter(|&it| it == token).count()).unwrap();
    model.write(folder.path()).unwrap();
    let config = folder.path().join("config.json");
    let text = fs::read_to_string(&config).unwrap();
    fs::write(config, text.replace(r#""eos_token_id": 2"#, &format!(r#""eos_token_id": {end}"#)))
        .unwrap();
    let model = Model::read(folder.path()).unwrap();

    let outputs = sample(&model, &sources);
    assert!(outputs.iter().filter(|output| output.len() < 30).count() > 16);
    for (index, output) in outputs.iter().enumerate() {
        let states = model.states(model.encode(&[&sources[index / 16]], false), &[output], false);
        let logits = model.logits(&states);
        let own = logits.gather(1, &Tensor::from_slice(output).unsqueeze(1), false);
        assert!(logits.gt_tensor(&(own + 1e-3)).count_nonzero(1).max().int64_value(&[]) < 5);
    }
}

#[test]
fn unigram_pieces_get_the_characters_of_code() {
    let folder = tempfile::tempdir().unwrap();
    Model::read(&fixture("legacy")).unwrap().write(folder.path()).unwrap();
    let known = ["<pad>", "<unk>", "</s>", "▁", "a", "="].map(String::from).into_iter();
    let pieces: Vec<_> =
        known.chain((6..279).map(|id| format!("#{id}"))).map(|it| (it, -1.0)).collect();
    let description = serde_json::json!({"pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "Unigram", "unk_id": 1, "vocab": pieces}});
    fs::write(folder.path().join("tokenizer.json"), description.to_string()).unwrap();

    let (mut model, code) = (Model::read(folder.path()).unwrap(), "{\n  a<=a }");
    let added = model.add_missing_tokens(["a", code].into_iter()).unwrap();
    assert_eq!(added, ['\n', '<', '{', '}']);
    model.write(folder.path()).unwrap();
    let model = Model::read(folder.path()).unwrap();
    let tokens = model.tokenizer.encode(code).unwrap();
    assert_eq!(model.tokenizer.decode(&tokens).unwrap(), code);
    let states = model.states(model.encode(&[&tokens], false), &[&tokens], false);
    assert_eq!(model.logits(&states).size()[1], 283);
}

#[test]
fn damaged_weights_are_refused_without_a_panic() {
    let random = &mut Random::seed_from_u64(0);
    for name in ["codet5", "legacy"] {
        let folder = tempfile::tempdir().unwrap();
        for file in ["config.json", "vocab.json", "merges.txt"] {
            fs::copy(fixture(name).join(file), folder.path().join(file)).unwrap();
        }
        let whole = fs::read(fixture(name).join("pytorch_model.bin")).unwrap();
        let refusals = (0..100).filter(|round| {
            let mut bytes = whole.clone();
            bytes[random.random_range(0..5000)] = random.random();
            bytes.truncate(if round % 10 == 0 {
                random.random_range(0..whole.len())
            } else {
                whole.len()
            });
            fs::write(folder.path().join("pytorch_model.bin"), bytes).unwrap();
            Model::read(folder.path()).is_err()
        });
        assert!(refusals.count() > 50);
    }
}
