//! T5's forward pass (Raffel et al., 2020). Wherever a method takes `train`, it switches dropout on.

use tch::{Kind, Tensor};

use super::config::Stack;
use super::{EMBEDDING, Model, OUTPUT_LAYER};

/// This is added to the attention score of a key that must not be seen.
const MASKED: f64 = -1e9;

/// The keys and the values of one attention layer, each `[rows, heads, length, head size]`.
struct KeysValues {
    keys: Tensor,
    values: Tensor,
}

impl KeysValues {
    fn map(&self, function: impl Fn(&Tensor) -> Tensor) -> Self {
        Self { keys: function(&self.keys), values: function(&self.values) }
    }

    /// Stores new keys and values from position `start` on, and returns all of them up to there.
    fn append(&self, new: &Self, start: i64) -> Self {
        let length = new.keys.size()[2];
        self.keys.narrow(2, start, length).copy_(&new.keys);
        self.values.narrow(2, start, length).copy_(&new.values);
        self.map(|cached| cached.narrow(2, 0, start + length))
    }
}

/// What the decoder attends to: the encoded sources, and the tokens that it has read so far.
pub struct Context {
    /// This masks the sources' padding: `[rows, 1, 1, length]`.
    source_mask: Tensor,
    /// The sources' keys and values for each block of the decoder.
    sources: Vec<KeysValues>,
    /// Each block's keys and values of the tokens so far, with room for more. It may be empty.
    cache: Vec<KeysValues>,
    /// The number of tokens in the cache.
    cached_length: i64,
}

impl Context {
    /// Keeps only these rows, which may repeat.
    pub(super) fn select(&self, rows: &[i64]) -> Self {
        let rows = Tensor::from_slice(rows).to(self.source_mask.device());
        let select = |tensor: &Tensor| tensor.index_select(0, &rows);
        Self {
            source_mask: select(&self.source_mask),
            sources: self.sources.iter().map(|block| block.map(select)).collect(),
            cache: self.cache.iter().map(|block| block.map(select)).collect(),
            cached_length: self.cached_length,
        }
    }

    /// Repeats each row, so that a source that was encoded once can have several outputs.
    pub fn repeat_each(&self, times: usize) -> Self {
        let rows = 0..self.source_mask.size()[0];
        let repeated: Vec<i64> = rows.flat_map(|row| std::iter::repeat_n(row, times)).collect();
        self.select(&repeated)
    }

    /// From now on, each call of [`Model::decode`] goes on after the last, up to `max_length` tokens.
    pub(super) fn with_cache(mut self, max_length: i64) -> Self {
        let allocate = |like: &Tensor| {
            let size = like.size();
            Tensor::empty([size[0], size[1], max_length, size[3]], (Kind::Float, like.device()))
        };
        self.cache = self.sources.iter().map(|block| block.map(allocate)).collect();
        self
    }
}

impl Model {
    /// Runs the encoder.
    pub fn encode(&self, sources: &[&[i64]], train: bool) -> Context {
        let (tokens, is_real) = self.pad(sources);
        let source_mask =
            (is_real.logical_not().to_kind(Kind::Float) * MASKED).unsqueeze(1).unsqueeze(1);
        let bias = self.position_bias(Stack::Encoder, 0, tokens.size()[1]) + &source_mask;
        let mut x = self.embed(&tokens, train);
        for block in 0..self.config.layers(Stack::Encoder) {
            let layer = format!("encoder.block.{block}.layer");
            let attention = format!("{layer}.0.SelfAttention");
            let input = self.rms_norm(&x, &format!("{layer}.0.layer_norm"));
            let own = self.keys_values(&input, &attention);
            x = &x + self.attend(&input, &own, &bias, &attention, train);
            x = &x + self.feed_forward(&x, &format!("{layer}.1"), train);
        }
        let states = self.dropout(self.rms_norm(&x, "encoder.final_layer_norm"), train);

        let mut sources = Vec::new();
        for block in 0..self.config.layers(Stack::Decoder) {
            let attention = format!("decoder.block.{block}.layer.1.EncDecAttention");
            sources.push(self.keys_values(&states, &attention).map(Tensor::contiguous));
        }
        Context { source_mask, sources, cache: Vec::new(), cached_length: 0 }
    }

    /// Runs the decoder on `[rows, length]` tokens, and returns its hidden state after each.
    pub(super) fn decode(&self, context: &mut Context, tokens: &Tensor, train: bool) -> Tensor {
        let (start, length) = (context.cached_length, tokens.size()[1]);
        let bias = self.position_bias(Stack::Decoder, start, length);
        let mut x = self.embed(tokens, train);
        for (block, sources) in context.sources.iter().enumerate() {
            let layer = format!("decoder.block.{block}.layer");
            let attention = format!("{layer}.0.SelfAttention");
            let input = self.rms_norm(&x, &format!("{layer}.0.layer_norm"));
            let mut own = self.keys_values(&input, &attention);
            if let Some(cache) = context.cache.get(block) {
                own = cache.append(&own, start);
            }
            x = &x + self.attend(&input, &own, &bias, &attention, train);

            let attention = format!("{layer}.1.EncDecAttention");
            let input = self.rms_norm(&x, &format!("{layer}.1.layer_norm"));
            x = &x + self.attend(&input, sources, &context.source_mask, &attention, train);
            x = &x + self.feed_forward(&x, &format!("{layer}.2"), train);
        }
        if !context.cache.is_empty() {
            context.cached_length += length;
        }
        self.dropout(self.rms_norm(&x, "decoder.final_layer_norm"), train)
    }

    /// Feeds the decoder whole targets, and returns its hidden state before each of their tokens.
    /// The targets lie end to end in the result, which is `[tokens, width]`.
    pub fn states(&self, mut context: Context, targets: &[&[i64]], train: bool) -> Tensor {
        let (tokens, is_real) = self.pad(targets);
        let shifted = tokens.roll([1], [1]);
        let _ = shifted.select(1, 0).fill_(self.config.decoder_start_token_id);
        let states = self.decode(&mut context, &shifted, train).flatten(0, 1);
        states.index_select(0, &is_real.flatten(0, 1).nonzero().squeeze_dim(1))
    }

    /// The logits of the token that follows each hidden state.
    pub fn logits(&self, states: &Tensor) -> Tensor {
        let scale = if self.config.scales_outputs() { self.config.d_model as f64 } else { 1.0 };
        let name = if self.indices.contains_key(OUTPUT_LAYER) { OUTPUT_LAYER } else { EMBEDDING };
        (states * scale.powf(-0.5)).linear(self.weight(name), None::<Tensor>)
    }

    /// Makes a matrix of rows of tokens, and another that is false where the first has padding.
    fn pad(&self, rows: &[&[i64]]) -> (Tensor, Tensor) {
        let length = rows.iter().map(|row| row.len()).max().unwrap_or(0).max(1);
        let mut padded = vec![-1; rows.len() * length];
        for (row, place) in rows.iter().zip(padded.chunks_mut(length)) {
            place[..row.len()].copy_from_slice(row);
        }
        let tokens = Tensor::from_slice(&padded);
        let tokens = tokens.reshape([rows.len() as i64, length as i64]).to(self.device());
        (tokens.masked_fill(&tokens.lt(0), self.config.pad_token_id), tokens.ge(0))
    }

    fn linear(&self, x: &Tensor, name: &str) -> Tensor {
        x.linear(self.weight(&format!("{name}.weight")), None::<Tensor>)
    }

    fn dropout(&self, x: Tensor, train: bool) -> Tensor {
        x.dropout(self.config.dropout_rate, train)
    }

    fn embed(&self, tokens: &Tensor, train: bool) -> Tensor {
        self.dropout(Tensor::embedding(self.weight(EMBEDDING), tokens, -1, false, false), train)
    }

    /// T5's layer normalisation divides by the root mean square, and does not subtract the mean.
    fn rms_norm(&self, x: &Tensor, name: &str) -> Tensor {
        let mean_square = (x * x).mean_dim(-1, true, Kind::Float) + self.config.layer_norm_epsilon;
        x * mean_square.rsqrt() * self.weight(&format!("{name}.weight"))
    }

    /// Projects `x`, and splits the result into `[rows, heads, length, head size]`.
    fn project_heads(&self, x: &Tensor, name: &str) -> Tensor {
        self.linear(x, name).unflatten(2, [self.config.num_heads, self.config.d_kv]).transpose(1, 2)
    }

    fn keys_values(&self, x: &Tensor, attention: &str) -> KeysValues {
        KeysValues {
            keys: self.project_heads(x, &format!("{attention}.k")),
            values: self.project_heads(x, &format!("{attention}.v")),
        }
    }

    fn attend(
        &self,
        x: &Tensor,
        KeysValues { keys, values }: &KeysValues,
        bias: &Tensor,
        attention: &str,
        train: bool,
    ) -> Tensor {
        let queries = self.project_heads(x, &format!("{attention}.q"));
        let scores = queries.matmul(&keys.transpose(2, 3)) + bias;
        let heads = self.dropout(scores.softmax(3, Kind::Float), train).matmul(values);
        let joined = heads.transpose(1, 2).flatten(2, 3);
        self.dropout(self.linear(&joined, &format!("{attention}.o")), train)
    }

    fn feed_forward(&self, x: &Tensor, layer: &str, train: bool) -> Tensor {
        let x = self.rms_norm(x, &format!("{layer}.layer_norm"));
        let dense = |x: &Tensor, name| self.linear(x, &format!("{layer}.DenseReluDense.{name}"));
        let hidden = if self.config.is_gated() {
            dense(&x, "wi_0").gelu("tanh") * dense(&x, "wi_1")
        } else {
            dense(&x, "wi").relu()
        };
        self.dropout(dense(&self.dropout(hidden, train), "wo"), train)
    }

    /// The bias of `length` queries from position `start` on, for all keys up to the last query:
    /// `[heads, queries, keys]`. The decoder's bias also masks the keys that come after a query.
    fn position_bias(&self, stack: Stack, start: i64, length: i64) -> Tensor {
        let end = start + length;
        let buckets: Vec<i64> = (-end..end).map(|offset| self.bucket(stack, offset)).collect();
        let buckets = Tensor::from_slice(&buckets).to(self.device());
        let name = format!(
            "{}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
            stack.name()
        );
        let bias_by_offset = self.weight(&name).index_select(0, &buckets).transpose(0, 1);

        let positions = Tensor::arange(end, (Kind::Int64, self.device()));
        let offsets = &positions - positions.narrow(0, start, length).unsqueeze(1);
        let bias = bias_by_offset.index_select(1, &(offsets.flatten(0, 1) + end));
        let bias = bias.unflatten(1, [length, end]);
        match stack {
            Stack::Encoder => bias,
            Stack::Decoder => bias.masked_fill(&offsets.gt(0), MASKED),
        }
    }

    /// The bucket of a key that lies `offset` positions after its query. A short distance has a
    /// bucket to itself, and longer ones share buckets that grow logarithmically. The encoder keeps
    /// half of its buckets for each direction.
    fn bucket(&self, stack: Stack, offset: i64) -> i64 {
        let directions = if stack == Stack::Encoder { 2 } else { 1 };
        let count = self.config.relative_attention_num_buckets / directions;
        let (distance, exact) = (offset.abs(), count / 2);
        let bucket = if distance < exact {
            distance
        } else {
            // `transformers` computes in this precision and order, which decides the edge cases.
            let max_distance = self.config.relative_attention_max_distance as f64;
            let share =
                (distance as f32 / exact as f32).ln() / (max_distance / exact as f64).ln() as f32;
            (exact + (share * (count - exact) as f32) as i64).min(count - 1)
        };
        if stack == Stack::Encoder && offset > 0 { count + bucket } else { bucket }
    }
}
