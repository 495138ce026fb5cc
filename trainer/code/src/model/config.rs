//! A T5's `config.json`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use serde::{Deserialize, Serialize};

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
    /// Since `transformers` 5. Before, it went with tying.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_decoder_outputs: Option<bool>,
    pub decoder_start_token_id: i64,
    pub eos_token_id: i64,
    pub pad_token_id: i64,
    /// Kept for other tools.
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
        config.check().with_context(|| path.display().to_string()).map(|()| config)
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
            ("num_decoder_layers", self.layers("decoder"), 1..256),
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

    pub fn layers(&self, stack: &str) -> i64 {
        self.num_decoder_layers.filter(|_| stack == "decoder").unwrap_or(self.num_layers)
    }

    pub fn is_gated(&self) -> bool {
        self.feed_forward_proj != "relu"
    }

    pub fn scales_outputs(&self) -> bool {
        self.scale_decoder_outputs.unwrap_or(self.tie_word_embeddings)
    }

    /// Every weight but an output layer of its own: its name and shape, and the deviation that it
    /// starts with. One without that starts as ones.
    pub fn weights(&self) -> Vec<(String, Vec<i64>, Option<f64>)> {
        let (width, inner) = (self.d_model, self.num_heads * self.d_kv);
        let spread = |inputs: i64| Some((inputs as f64).powf(-0.5));
        let mut all = Vec::new();
        let mut add = |name: String, shape: &[i64], deviation| {
            all.push((name + ".weight", shape.to_vec(), deviation))
        };
        add("shared".into(), &[self.vocab_size, width], Some(1.0));
        for (stack, attentions) in [("encoder", 1), ("decoder", 2)] {
            let bias = format!("{stack}.block.0.layer.0.SelfAttention.relative_attention_bias");
            add(bias, &[self.relative_attention_num_buckets, self.num_heads], Some(1.0));
            add(format!("{stack}.final_layer_norm"), &[width], None);
            for block in 0..self.layers(stack) {
                let layer = |index: usize| format!("{stack}.block.{block}.layer.{index}");
                (0..=attentions)
                    .for_each(|index| add(layer(index) + ".layer_norm", &[width], None));
                for (index, kind) in
                    ["SelfAttention", "EncDecAttention"][..attentions].iter().enumerate()
                {
                    let name = |part| format!("{}.{kind}.{part}", layer(index));
                    add(name("q"), &[inner, width], spread(width * self.d_kv));
                    add(name("k"), &[inner, width], spread(width));
                    add(name("v"), &[inner, width], spread(width));
                    add(name("o"), &[width, inner], spread(inner));
                }
                let name = |part| format!("{}.DenseReluDense.{part}", layer(attentions));
                for &part in if self.is_gated() { &["wi_0", "wi_1"][..] } else { &["wi"] } {
                    add(name(part), &[self.d_ff, width], spread(width));
                }
                add(name("wo"), &[width, self.d_ff], spread(self.d_ff));
            }
        }
        all
    }
}
