//! Generates translations, one token at a time.

use rand::RngExt;
use rlopt_learn::Random;
use tch::{Kind, Tensor};

use super::Model;

/// How the next token is chosen.
pub enum Decoding<'a> {
    /// The likeliest token is taken.
    Greedy,
    /// A token is drawn from this many of the likeliest, in proportion to its probability.
    TopK(usize, &'a mut Random),
}

impl Decoding<'_> {
    /// Chooses a token for each row of logits.
    fn next_tokens(&mut self, logits: &Tensor) -> Vec<i64> {
        let tokens = match self {
            Self::Greedy => logits.argmax(1, false),
            Self::TopK(top_k, random) => sample_top_k(logits, *top_k as i64, random),
        };
        Vec::try_from(tokens).expect("it is a vector")
    }
}

/// Draws a uniform number for each row, and takes the token at which the cumulative probability
/// reaches it. The numbers do not come from libtorch, so a seed means the same on every device.
fn sample_top_k(logits: &Tensor, top_k: i64, random: &mut Random) -> Tensor {
    let (rows, top_k) = (logits.size()[0], top_k.min(logits.size()[1]));
    let (top_logits, top_tokens) = logits.topk(top_k, 1, true, true);
    let cumulative = top_logits.softmax(1, Kind::Float).cumsum(1, Kind::Float);
    let uniform: Vec<f32> = (0..rows).map(|_| random.random()).collect();
    let uniform = Tensor::from_slice(&uniform).unsqueeze(1).to(logits.device());
    let ranks = cumulative.lt_tensor(&uniform).sum_dim_intlist(1, true, Kind::Int64);
    top_tokens.gather(1, &ranks.clamp_max(top_k - 1), false).squeeze_dim(1)
}

impl Model {
    /// Generates `samples` outputs for each source. An output ends with the end-of-sequence token,
    /// or after `max_length` tokens.
    pub fn generate(
        &self,
        sources: &[&[i64]],
        samples: usize,
        max_length: usize,
        mut decoding: Decoding,
    ) -> Vec<Vec<i64>> {
        let _no_grad = tch::no_grad_guard();
        let mut context =
            self.encode(sources, false).repeat_each(samples).with_cache(max_length as i64);
        let mut outputs = vec![Vec::new(); sources.len() * samples];
        // Each row of the context writes one of the outputs, and holds None once that has ended.
        let mut rows: Vec<Option<usize>> = (0..outputs.len()).map(Some).collect();
        let mut last_tokens = vec![self.config.decoder_start_token_id; rows.len()];
        for _ in 0..max_length {
            let input = Tensor::from_slice(&last_tokens).unsqueeze(1).to(self.device());
            let states = self.decode(&mut context, &input, false).squeeze_dim(1);
            last_tokens = decoding.next_tokens(&self.logits(&states));

            let mut unfinished = Vec::new();
            for (row, &token) in last_tokens.iter().enumerate() {
                let Some(output) = rows[row] else { continue };
                outputs[output].push(token);
                if token == self.config.eos_token_id {
                    rows[row] = None;
                } else {
                    unfinished.push(row as i64);
                }
            }
            if unfinished.is_empty() {
                break;
            }
            // Dropping finished rows copies the cache, so it waits until half of them have ended.
            if 2 * unfinished.len() <= rows.len() {
                context = context.select(&unfinished);
                last_tokens = unfinished.iter().map(|&row| last_tokens[row as usize]).collect();
                rows.retain(Option::is_some);
            }
        }
        outputs
    }
}
