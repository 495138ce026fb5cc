//! A T5 with its tokenizer, in Hugging Face's layout.

mod config;
mod generate;
pub mod hub;
mod pickle;
mod t5;
mod tokenizer;
pub(crate) mod weights;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use config::Config;
pub use generate::Choice;
pub(crate) use generate::repeats;
use rlopt_learn::adam::Trainable;
use rlopt_support::files;
pub use t5::Context;
use tch::{Device, Kind, Tensor};
pub use tokenizer::Tokenizer;

use crate::data::Pair;

/// A model that translates code.
pub struct Model {
    config: Config,
    /// Its vocabulary.
    pub tokenizer: Tokenizer,
    parameters: Vec<Tensor>,
    /// Each parameter's index, by its name.
    names: HashMap<String, usize>,
}

impl Trainable for Model {
    fn parameters(&self) -> &[Tensor] {
        &self.parameters
    }
}

impl Model {
    /// An untrained one, with `layers` in the encoder and again in the decoder. `width` is a
    /// multiple of 32.
    pub fn new(tokenizer: Tokenizer, width: i64, layers: i64, seed: u64) -> Self {
        let architectures = serde_json::json!(["T5ForConditionalGeneration"]);
        let config = Config {
            vocab_size: tokenizer.size() as i64,
            d_model: width,
            d_kv: 32,
            d_ff: 4 * width,
            num_heads: width / 32,
            num_layers: layers,
            num_decoder_layers: Some(layers),
            dropout_rate: 0.0,
            eos_token_id: 2,
            rest: [("architectures".into(), architectures)].into_iter().collect(),
            ..Config::default()
        };
        tch::manual_seed(seed as i64);
        let start = |(name, shape, deviation): (String, Vec<i64>, Option<f64>)| {
            let noise = Tensor::randn(shape, (Kind::Float, Device::Cpu));
            (name, deviation.map_or(noise.ones_like(), |deviation| noise * deviation))
        };
        let weights = config.weights().into_iter().map(start).collect();
        Self::assemble(config, tokenizer, weights)
    }

    fn assemble(config: Config, tokenizer: Tokenizer, weights: Vec<(String, Tensor)>) -> Self {
        let own = |weight: &Tensor| {
            let weight = weight.to_kind(Kind::Float).to(Device::cuda_if_available());
            weight.contiguous().copy().set_requires_grad(true)
        };
        let parameters = weights.iter().map(|weight| own(&weight.1)).collect();
        let names = weights.into_iter().map(|weight| weight.0).zip(0..).collect();
        Self { config, tokenizer, parameters, names }
    }

    /// The same model, with parameters of its own.
    pub fn duplicate(&self) -> Self {
        let parameters = self.parameters.iter().map(|it| it.detach().copy()).collect();
        let (config, tokenizer) = (self.config.clone(), self.tokenizer.clone());
        Self { config, tokenizer, parameters, names: self.names.clone() }
    }

    /// Reads a folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let config = Config::read(&folder.join("config.json"))?;
        let tokenizer = Tokenizer::read(folder)?;
        let mut stored = weights::read_model(folder)?;
        let mut expected = config.weights();
        // A file may keep tied weights under any of their names.
        for name in ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"] {
            stored
                .remove(name)
                .map(|weight| stored.entry("shared.weight".into()).or_insert(weight));
        }
        let is_own = |head: &Tensor| {
            stored.get("shared.weight").is_some_and(|it| !head.f_equal(it).unwrap_or(false))
        };
        if !config.tie_word_embeddings || stored.get("lm_head.weight").is_some_and(is_own) {
            expected.push(("lm_head.weight".into(), expected[0].1.clone(), None));
        }
        let take = |(name, shape, _): (String, Vec<i64>, _)| {
            let weight =
                stored.remove(&name).with_context(|| format!("its weights lack {name}"))?;
            let found = weight.size();
            ensure!(found == shape, "{name} is {found:?}, but config.json says {shape:?}");
            Ok((name, weight))
        };
        let weights = expected.into_iter().map(take).collect::<Result<_>>();
        let weights = weights.with_context(|| folder.display().to_string())?;
        ensure!(
            tokenizer.size() as i64 <= config.vocab_size,
            "{}: the tokenizer has {} tokens, but the model only {}",
            folder.display(),
            tokenizer.size(),
            config.vocab_size
        );
        Ok(Self::assemble(config, tokenizer, weights))
    }

    /// Writes what [`Self::read`] and `transformers` read.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let mut config = Config { scale_decoder_outputs: None, ..self.config.clone() };
        // Every release of `transformers` reads this key as whether to scale.
        config.tie_word_embeddings = self.config.scales_outputs();
        config.rest.retain(|key, _| !key.ends_with("dtype"));
        let mut named: Vec<_> =
            self.names.keys().map(|name| (&name[..], self.weight(name))).collect();
        if !config.tie_word_embeddings && !self.has("lm_head.weight") {
            named.push(("lm_head.weight", self.weight("shared.weight")));
        }
        weights::write(&folder.join(weights::FILES[0]), named.into_iter())?;
        self.tokenizer.write(folder, config.pad_token_id, config.eos_token_id)?;
        files::write(&folder.join("config.json"), &serde_json::to_vec_pretty(&config)?)
    }

    /// Gives it a token for each character of these pairs that it has none for, and returns those.
    pub fn cover(&mut self, pairs: &[Pair]) -> Result<Vec<char>> {
        let texts = pairs.iter().flat_map(|pair| [&pair.source[..], &pair.target]);
        let known = self.tokenizer.size() as i64;
        let added = self.tokenizer.cover(texts).context("cannot add to the tokenizer")?;
        let (count, _guard) = (added.len() as i64, tch::no_grad_guard());
        tch::manual_seed(0);
        for index in ["shared.weight", "lm_head.weight"].iter().filter_map(|&it| self.names.get(it))
        {
            // New rows lie among the old ones. Spare rows were trained never to be written.
            let old = &self.parameters[*index];
            let (kept, spare) = (old.narrow(0, 0, known), old.slice(0, known + count, None, 1));
            let noise = Tensor::randn([count, self.config.d_model], (Kind::Float, old.device()));
            let new =
                kept.mean_dim(0, true, Kind::Float) + noise * kept.std_dim(0, true, true) * 0.5;
            self.parameters[*index] = Tensor::cat(&[kept, new, spare], 0).set_requires_grad(true);
        }
        self.config.vocab_size = self.config.vocab_size.max(known + count);
        Ok(added)
    }

    /// The size of a state.
    pub fn width(&self) -> i64 {
        self.config.d_model
    }

    /// A GPU, if libtorch has one.
    pub fn device(&self) -> Device {
        self.parameters[0].device()
    }

    fn has(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    fn weight(&self, name: &str) -> &Tensor {
        &self.parameters[self.names[name]]
    }
}
