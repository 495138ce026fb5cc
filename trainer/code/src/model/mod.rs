//! A T5 with its tokenizer, in Hugging Face's layout.

mod config;
mod generate;
pub mod hub;
mod t5;
mod tokenizer;
pub(crate) mod weights;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use config::{Config, WeightSpec};
pub use generate::Decoding;
use rlopt_learn::Trainable;
use rlopt_support::files;
use rlopt_support::interrupt::Temporary;
pub use t5::Context;
use tch::{Device, Kind, Tensor};
pub use tokenizer::Tokenizer;

const EMBEDDING: &str = "shared.weight";
/// A model without this weight uses its embedding as its output layer.
const OUTPUT_LAYER: &str = "lm_head.weight";

/// A model that translates code.
pub struct Model {
    config: Config,
    /// Its vocabulary.
    pub tokenizer: Tokenizer,
    parameters: Vec<Tensor>,
    /// Each parameter's index, by its name.
    indices: HashMap<String, usize>,
}

impl Trainable for Model {
    fn parameters(&self) -> &[Tensor] {
        &self.parameters
    }
}

impl Model {
    /// An untrained model, with `layers` in the encoder and again in the decoder. `width` is a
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
        let mut weights = Vec::new();
        for WeightSpec { name, shape, deviation } in config.weights() {
            // Noise is drawn for every weight, used or not. Skipping any would change what a seed gives.
            let noise = Tensor::randn(shape, (Kind::Float, Device::Cpu));
            let weight = match deviation {
                Some(deviation) => noise * deviation,
                None => noise.ones_like(),
            };
            weights.push((name, weight));
        }
        Self::from_weights(config, tokenizer, weights)
    }

    fn from_weights(config: Config, tokenizer: Tokenizer, weights: Vec<(String, Tensor)>) -> Self {
        let (mut parameters, mut indices) = (Vec::new(), HashMap::new());
        for (name, weight) in weights {
            let weight = weight.to_kind(Kind::Float).to(Device::cuda_if_available());
            indices.insert(name, parameters.len());
            parameters.push(weight.contiguous().copy().set_requires_grad(true));
        }
        Self { config, tokenizer, parameters, indices }
    }

    /// A copy that does not change when this model is trained.
    pub fn duplicate(&self) -> Self {
        Self {
            config: self.config.clone(),
            tokenizer: self.tokenizer.clone(),
            parameters: self.parameters.iter().map(|weight| weight.detach().copy()).collect(),
            indices: self.indices.clone(),
        }
    }

    /// Reads a model's folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let config = Config::read(&folder.join(config::FILE))?;
        let tokenizer = Tokenizer::read(folder)?;
        let weights = select_weights(&config, weights::read_model(folder)?)
            .with_context(|| folder.display().to_string())?;
        ensure!(
            tokenizer.size() as i64 <= config.vocab_size,
            "{}: the tokenizer has {} tokens, but the model only {}",
            folder.display(),
            tokenizer.size(),
            config.vocab_size
        );
        Ok(Self::from_weights(config, tokenizer, weights))
    }

    /// Writes the files that [`Self::read`] and `transformers` read.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let mut config = Config { scale_decoder_outputs: None, ..self.config.clone() };
        // Every release of `transformers` reads this key as whether to scale.
        config.tie_word_embeddings = self.config.scales_outputs();
        config.rest.retain(|key, _| !key.ends_with("dtype"));
        let mut named: Vec<_> =
            self.indices.keys().map(|name| (name.as_str(), self.weight(name))).collect();
        if !config.tie_word_embeddings && !self.indices.contains_key(OUTPUT_LAYER) {
            named.push((OUTPUT_LAYER, self.weight(EMBEDDING)));
        }
        weights::write(&folder.join(weights::FILES[0]), named)?;
        self.tokenizer.write(folder, config.pad_token_id, config.eos_token_id)?;
        files::write(&folder.join(config::FILE), &serde_json::to_vec_pretty(&config)?)
    }

    /// Writes the same files into a new folder, which appears only once it is complete.
    pub fn write_new_folder(&self, folder: &Path) -> Result<()> {
        let parent = files::folder_of(folder);
        fs::create_dir_all(parent)?;
        let temporary =
            Temporary::new(tempfile::TempDir::with_prefix_in(files::PARTIAL, parent)?.keep());
        let partial = temporary.path().join("model");
        self.write(&partial)?;
        Ok(fs::rename(partial, folder)?)
    }

    /// Adds a token for each character of these texts that has none, and returns those characters.
    pub fn add_missing_tokens<'a>(
        &mut self,
        texts: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<char>> {
        let known = self.tokenizer.size() as i64;
        let added =
            self.tokenizer.add_missing_tokens(texts).context("cannot add to the tokenizer")?;
        let count = added.len() as i64;
        let _no_grad = tch::no_grad_guard();
        tch::manual_seed(0);
        for name in [EMBEDDING, OUTPUT_LAYER] {
            let Some(&index) = self.indices.get(name) else { continue };
            // A model may have spare rows, but it has learned never to write their tokens. So the
            // new rows replace them, and start as noise around the mean of the known rows.
            let old = &self.parameters[index];
            let (kept, spare) = (old.narrow(0, 0, known), old.slice(0, known + count, None, 1));
            let noise = Tensor::randn([count, self.config.d_model], (Kind::Float, old.device()));
            let new =
                kept.mean_dim(0, true, Kind::Float) + noise * kept.std_dim(0, true, true) * 0.5;
            self.parameters[index] = Tensor::cat(&[kept, new, spare], 0).set_requires_grad(true);
        }
        self.config.vocab_size = self.config.vocab_size.max(known + count);
        Ok(added)
    }

    /// The number of values in all of its weights.
    pub fn parameter_count(&self) -> usize {
        self.parameters.iter().map(Tensor::numel).sum()
    }

    /// The size of a hidden state.
    pub fn width(&self) -> i64 {
        self.config.d_model
    }

    /// Where its weights are: on a GPU if libtorch has one, and else on the CPU.
    pub fn device(&self) -> Device {
        self.parameters[0].device()
    }

    fn weight(&self, name: &str) -> &Tensor {
        &self.parameters[self.indices[name]]
    }
}

/// Picks the weights that a configuration calls for out of those that were stored.
fn select_weights(
    config: &Config,
    mut stored: BTreeMap<String, Tensor>,
) -> Result<Vec<(String, Tensor)>> {
    // A file may keep tied weights under any of their names.
    for alias in ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"] {
        if let Some(weight) = stored.remove(alias) {
            stored.entry(EMBEDDING.into()).or_insert(weight);
        }
    }
    let output_layer_differs = match (stored.get(OUTPUT_LAYER), stored.get(EMBEDDING)) {
        (Some(output_layer), Some(embedding)) => !output_layer.f_equal(embedding).unwrap_or(false),
        _ => false,
    };
    let mut specs = config.weights();
    if !config.tie_word_embeddings || output_layer_differs {
        let shape = vec![config.vocab_size, config.d_model];
        specs.push(WeightSpec { name: OUTPUT_LAYER.into(), shape, deviation: None });
    }

    let mut weights = Vec::new();
    for WeightSpec { name, shape, .. } in specs {
        let weight = stored.remove(&name).with_context(|| format!("its weights lack {name}"))?;
        let found = weight.size();
        ensure!(found == shape, "{name} is {found:?}, but config.json says {shape:?}");
        weights.push((name, weight));
    }
    Ok(weights)
}
