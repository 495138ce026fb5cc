//! T5's forward pass (Raffel et al., 2020).

use tch::{Kind, Tensor};

use super::Model;

/// Added to the score of a key that must not be seen.
const HIDDEN: f64 = -1e9;

/// What the decoder needs of some sources, and of the tokens that it has read so far.
pub struct Context {
    /// Hides the sources' padding: `[rows, 1, 1, length]`.
    mask: Tensor,
    /// Each layer's keys and values of the sources: `[rows, heads, length, size]`.
    sources: Vec<[Tensor; 2]>,
    /// The same of the tokens so far, with room for more. Empty if nothing is cached.
    cache: Vec<[Tensor; 2]>,
    read: i64,
}

impl Context {
    /// Only these rows, which may repeat.
    pub fn select(&self, rows: &[i64]) -> Self {
        let rows = Tensor::from_slice(rows).to(self.mask.device());
        let select = |all: &[[Tensor; 2]]| {
            all.iter().map(|pair| pair.each_ref().map(|it| it.index_select(0, &rows))).collect()
        };
        let (mask, read) = (self.mask.index_select(0, &rows), self.read);
        Self { mask, sources: select(&self.sources), cache: select(&self.cache), read }
    }

    /// From now on, each call of [`Model::decode`] goes on after the last, up to `length` tokens.
    pub fn cached(mut self, length: i64) -> Self {
        let room = |like: &Tensor| {
            let size = like.size();
            Tensor::empty([size[0], size[1], length, size[3]], (Kind::Float, like.device()))
        };
        self.cache = self.sources.iter().map(|pair| pair.each_ref().map(room)).collect();
        self
    }
}

impl Model {
    /// Rows of tokens as a matrix, and where it has tokens instead of padding.
    pub fn pad(&self, rows: &[&[i64]]) -> (Tensor, Tensor) {
        let length = rows.iter().map(|row| row.len()).max().unwrap_or(0).max(1);
        let padded = |row: &&[i64]| {
            row.iter().copied().chain(std::iter::repeat(-1)).take(length).collect::<Vec<_>>()
        };
        let tokens = Tensor::from_slice(&rows.iter().flat_map(padded).collect::<Vec<_>>());
        let tokens = tokens.reshape([rows.len() as i64, length as i64]).to(self.device());
        (tokens.masked_fill(&tokens.lt(0), self.config.pad_token_id), tokens.ge(0))
    }

    /// Runs the encoder. `train` switches dropout on.
    pub fn encode(&self, sources: &[&[i64]], train: bool) -> Context {
        let (tokens, real) = self.pad(sources);
        let mask = (real.logical_not().to_kind(Kind::Float) * HIDDEN).unsqueeze(1).unsqueeze(1);
        let bias = self.positions("encoder", 0, tokens.size()[1]) + &mask;
        let mut x = self.embed(&tokens, train);
        for block in 0..self.config.layers("encoder") {
            let layer = |index| format!("encoder.block.{block}.layer.{index}");
            let (input, name) =
                (self.normal(&x, layer(0) + ".layer_norm"), layer(0) + ".SelfAttention");
            x = &x + self.attend(&input, &self.keys(&input, &name), &bias, &name, train);
            x = &x + self.feed_forward(&x, &layer(1), train);
        }
        let states = self.drop(self.normal(&x, "encoder.final_layer_norm".into()), train);
        let keys = |block| {
            let name = format!("decoder.block.{block}.layer.1.EncDecAttention");
            self.keys(&states, &name).map(|it| it.contiguous())
        };
        let sources = (0..self.config.layers("decoder")).map(keys).collect();
        Context { mask, sources, cache: Vec::new(), read: 0 }
    }

    /// The decoder's states after each of `[rows, length]` tokens.
    pub fn decode(&self, context: &mut Context, tokens: &Tensor, train: bool) -> Tensor {
        let (start, length) = (context.read, tokens.size()[1]);
        let bias = self.positions("decoder", start, length);
        let mut x = self.embed(tokens, train);
        for (block, sources) in context.sources.iter().enumerate() {
            let layer = |index| format!("decoder.block.{block}.layer.{index}");
            let (input, name) =
                (self.normal(&x, layer(0) + ".layer_norm"), layer(0) + ".SelfAttention");
            let mut keys = self.keys(&input, &name);
            for (cached, new) in context.cache.get(block).into_iter().flatten().zip(&mut keys) {
                cached.narrow(2, start, length).copy_(new);
                *new = cached.narrow(2, 0, start + length);
            }
            x = &x + self.attend(&input, &keys, &bias, &name, train);
            let (input, name) =
                (self.normal(&x, layer(1) + ".layer_norm"), layer(1) + ".EncDecAttention");
            x = &x + self.attend(&input, sources, &context.mask, &name, train);
            x = &x + self.feed_forward(&x, &layer(2), train);
        }
        context.read += if context.cache.is_empty() { 0 } else { length };
        self.drop(self.normal(&x, "decoder.final_layer_norm".into()), train)
    }

    /// The state before each token of the targets, one after another: `[tokens, width]`.
    pub fn states(&self, mut context: Context, targets: &[&[i64]], train: bool) -> Tensor {
        let (tokens, real) = self.pad(targets);
        let before = tokens.roll([1], [1]);
        let _ = before.select(1, 0).fill_(self.config.decoder_start_token_id);
        let states = self.decode(&mut context, &before, train).flatten(0, 1);
        states.index_select(0, &real.flatten(0, 1).nonzero().squeeze_dim(1))
    }

    /// The logits of the next token.
    pub fn logits(&self, states: &Tensor) -> Tensor {
        let scale = if self.config.scales_outputs() { self.config.d_model as f64 } else { 1.0 };
        let head = if self.has("lm_head.weight") { "lm_head" } else { "shared" };
        self.linear(&(states * scale.powf(-0.5)), head.into())
    }

    fn linear(&self, x: &Tensor, name: String) -> Tensor {
        x.linear(self.weight(&(name + ".weight")), None::<Tensor>)
    }

    fn drop(&self, x: Tensor, train: bool) -> Tensor {
        x.dropout(self.config.dropout_rate, train)
    }

    fn embed(&self, tokens: &Tensor, train: bool) -> Tensor {
        self.drop(Tensor::embedding(self.weight("shared.weight"), tokens, -1, false, false), train)
    }

    /// Scales by the root mean square, and does not centre.
    fn normal(&self, x: &Tensor, name: String) -> Tensor {
        let square = (x * x).mean_dim(-1, true, Kind::Float) + self.config.layer_norm_epsilon;
        x * square.rsqrt() * self.weight(&(name + ".weight"))
    }

    fn heads(&self, x: &Tensor, name: String) -> Tensor {
        self.linear(x, name).unflatten(2, [self.config.num_heads, self.config.d_kv]).transpose(1, 2)
    }

    fn keys(&self, x: &Tensor, name: &str) -> [Tensor; 2] {
        ["k", "v"].map(|part| self.heads(x, format!("{name}.{part}")))
    }

    fn attend(
        &self,
        x: &Tensor,
        [keys, values]: &[Tensor; 2],
        bias: &Tensor,
        name: &str,
        train: bool,
    ) -> Tensor {
        let scores = self.heads(x, format!("{name}.q")).matmul(&keys.transpose(2, 3)) + bias;
        let mixed = self.drop(scores.softmax(3, Kind::Float), train).matmul(values);
        self.drop(self.linear(&mixed.transpose(1, 2).flatten(2, 3), format!("{name}.o")), train)
    }

    fn feed_forward(&self, x: &Tensor, layer: &str, train: bool) -> Tensor {
        let x = self.normal(x, format!("{layer}.layer_norm"));
        let dense = |x: &Tensor, part| self.linear(x, format!("{layer}.DenseReluDense.{part}"));
        let hidden = if self.config.is_gated() {
            dense(&x, "wi_0").gelu("tanh") * dense(&x, "wi_1")
        } else {
            dense(&x, "wi").relu()
        };
        self.drop(dense(&self.drop(hidden, train), "wo"), train)
    }

    /// The bias of `length` queries from `start` on, for all keys so far: `[heads, queries, keys]`.
    /// The decoder's also hides the future.
    fn positions(&self, stack: &str, start: i64, length: i64) -> Tensor {
        let (end, looks_ahead) = (start + length, stack == "encoder");
        let count = self.config.relative_attention_num_buckets / (1 + i64::from(looks_ahead));
        let (exact, far) = (count / 2, self.config.relative_attention_max_distance as f64);
        // In single precision and in this order, so that a distance on an edge falls as it was trained.
        let bucket = |offset: i64| {
            let steps =
                (offset.abs() as f32 / exact as f32).ln() / (far / exact as f64).ln() as f32;
            let coarse = exact + (steps * (count - exact) as f32) as i64;
            let own = if offset.abs() < exact { offset.abs() } else { coarse.min(count - 1) };
            if offset > 0 && looks_ahead { count + own } else { own }
        };
        let buckets =
            Tensor::from_slice(&(-end..end).map(bucket).collect::<Vec<_>>()).to(self.device());
        let name = format!("{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight");
        let by_offset = self.weight(&name).index_select(0, &buckets).transpose(0, 1);
        let places = Tensor::arange(end, (Kind::Int64, self.device()));
        let offsets = &places - places.narrow(0, start, length).unsqueeze(1);
        let bias =
            by_offset.index_select(1, &(offsets.flatten(0, 1) + end)).unflatten(1, [length, end]);
        if looks_ahead { bias } else { bias.masked_fill(&offsets.gt(0), HIDDEN) }
    }
}
