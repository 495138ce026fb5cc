//! A T5's `config.json`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use serde::{Deserialize, Serialize};

/// The file's name in a model's folder.
pub(super) const FILE: &str = "config.json";

/// One of the two halves of a T5.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stack {
    Encoder,
    Decoder,
}

impl Stack {
    /// The names of its weights start with this.
    pub fn name(self) -> &'static str {
        match self {
            Self::Encoder => "encoder",
            Self::Decoder => "decoder",
        }
    }
}

/// A weight that a configuration calls for.
pub(super) struct WeightSpec {
    pub name: String,
    pub shape: Vec<i64>,
    /// The standard deviation of its random start. Without one, it starts as ones.
    pub deviation: Option<f64>,
}

/// The keys that decide the architecture, with the defaults of `transformers`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub model_type: String,
    pub vocab_size: i64,
    pub d_model: i64,
    pub d_kv: i64,
    pub d_ff: i64,
    pub num_layers: i64,
    pub num_decoder_layers: Option<i64>,
    pub num_heads: i64,
    pub relative_attention_num_buckets: i64,
    pub relative_attention_max_distance: i64,
    pub dropout_rate: f64,
    pub layer_norm_epsilon: f64,
    pub feed_forward_proj: String,
    pub tie_word_embeddings: bool,
    /// `transformers` 5 added this key. Before that, outputs were scaled if embeddings were tied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_decoder_outputs: Option<bool>,
    pub decoder_start_token_id: i64,
    pub eos_token_id: i64,
    pub pad_token_id: i64,
    /// The other keys are kept for other tools.
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: "t5".into(),
            vocab_size: 32128,
            d_model: 512,
            d_kv: 64,
            d_ff: 2048,
            num_layers: 6,
            num_decoder_layers: None,
            num_heads: 8,
            relative_attention_num_buckets: 32,
            relative_attention_max_distance: 128,
            dropout_rate: 0.1,
            layer_norm_epsilon: 1e-6,
            feed_forward_proj: "relu".into(),
            tie_word_embeddings: true,
            scale_decoder_outputs: None,
            decoder_start_token_id: 0,
            eos_token_id: 1,
            pad_token_id: 0,
            rest: serde_json::Map::new(),
        }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = files::read_json(path)?;
        config.check().with_context(|| path.display().to_string())?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        ensure!(self.model_type == "t5", "it is a '{}' model, not a T5", self.model_type);
        ensure!(
            ["relu", "gated-gelu"].contains(&&self.feed_forward_proj[..]),
            "feed_forward_proj is '{}', not relu or gated-gelu",
            self.feed_forward_proj
        );
        let buckets = self.relative_attention_num_buckets;
        for (name, value, range) in [
            ("vocab_size", self.vocab_size, 1..1 << 22),
            ("d_model", self.d_model, 1..1 << 16),
            ("d_kv", self.d_kv, 1..1 << 16),
            ("d_ff", self.d_ff, 1..1 << 20),
            ("num_heads", self.num_heads, 1..1 << 10),
            ("num_layers", self.num_layers, 1..256),
            ("num_decoder_layers", self.layers(Stack::Decoder), 1..256),
            ("relative_attention_num_buckets", buckets, 4..1 << 16),
            (
                "relative_attention_max_distance",
                self.relative_attention_max_distance,
                buckets / 2 + 1..1 << 30,
            ),
            ("decoder_start_token_id", self.decoder_start_token_id, 0..self.vocab_size),
            ("eos_token_id", self.eos_token_id, 0..self.vocab_size),
            ("pad_token_id", self.pad_token_id, 0..self.vocab_size),
        ] {
            let (least, most) = (range.start, range.end - 1);
            ensure!(range.contains(&value), "{name} is {value}, not from {least} to {most}");
        }
        ensure!((0.0..1.0).contains(&self.dropout_rate), "dropout_rate is not from 0 to below 1");
        Ok(())
    }

    pub fn layers(&self, stack: Stack) -> i64 {
        match stack {
            Stack::Encoder => self.num_layers,
            Stack::Decoder => self.num_decoder_layers.unwrap_or(self.num_layers),
        }
    }

    pub fn is_gated(&self) -> bool {
        self.feed_forward_proj != "relu"
    }

    pub fn scales_outputs(&self) -> bool {
        self.scale_decoder_outputs.unwrap_or(self.tie_word_embeddings)
    }

    /// Every weight except for an untied output layer. A checkpoint's optimizer state is stored in
    /// this order, so the order must not change.
    pub fn weights(&self) -> Vec<WeightSpec> {
        let (width, inner) = (self.d_model, self.num_heads * self.d_kv);
        let fan_in = |inputs: i64| Some((inputs as f64).powf(-0.5));
        let input_projections: &[&str] = if self.is_gated() { &["wi_0", "wi_1"] } else { &["wi"] };
        let mut specs = Vec::new();
        let mut add = |name: String, shape: &[i64], deviation| {
            specs.push(WeightSpec { name: name + ".weight", shape: shape.to_vec(), deviation });
        };

        add("shared".into(), &[self.vocab_size, width], Some(1.0));
        for stack in [Stack::Encoder, Stack::Decoder] {
            let attentions: &[&str] = match stack {
                Stack::Encoder => &["SelfAttention"],
                Stack::Decoder => &["SelfAttention", "EncDecAttention"],
            };
            let prefix = stack.name();
            let bias = format!("{prefix}.block.0.layer.0.SelfAttention.relative_attention_bias");
            add(bias, &[self.relative_attention_num_buckets, self.num_heads], Some(1.0));
            add(format!("{prefix}.final_layer_norm"), &[width], None);
            // A block has a layer for each attention, and then a feed-forward layer.
            for block in 0..self.layers(stack) {
                let layer = format!("{prefix}.block.{block}.layer");
                for index in 0..=attentions.len() {
                    add(format!("{layer}.{index}.layer_norm"), &[width], None);
                }
                for (index, attention) in attentions.iter().enumerate() {
                    let attention = format!("{layer}.{index}.{attention}");
                    add(format!("{attention}.q"), &[inner, width], fan_in(width * self.d_kv));
                    add(format!("{attention}.k"), &[inner, width], fan_in(width));
                    add(format!("{attention}.v"), &[inner, width], fan_in(width));
                    add(format!("{attention}.o"), &[width, inner], fan_in(inner));
                }
                let feed_forward = format!("{layer}.{}.DenseReluDense", attentions.len());
                for projection in input_projections {
                    add(format!("{feed_forward}.{projection}"), &[self.d_ff, width], fan_in(width));
                }
                add(format!("{feed_forward}.wo"), &[width, self.d_ff], fan_in(self.d_ff));
            }
        }
        specs
    }
}
