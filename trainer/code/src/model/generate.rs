//! Writes translations, a token at a time.

use rand::RngExt;
use rlopt_learn::Random;
use tch::{Kind, Tensor};

use super::Model;

/// How the next token is chosen.
pub enum Choice<'a> {
    /// The likeliest.
    Greedy,
    /// Drawn from this many of the likeliest.
    TopK(usize, &'a mut Random),
}

impl Choice<'_> {
    fn next(&mut self, logits: &Tensor) -> Vec<i64> {
        let list = |tokens: Tensor| Vec::<i64>::try_from(tokens).expect("it is a vector");
        let Self::TopK(count, random) = self else { return list(logits.argmax(1, false)) };
        let count = (*count as i64).min(logits.size()[1]);
        let (best, tokens) = logits.topk(count, 1, true, true);
        let points: Vec<f32> = (0..logits.size()[0]).map(|_| random.random()).collect();
        let points = Tensor::from_slice(&points).unsqueeze(1).to(logits.device());
        let passed = best.softmax(1, Kind::Float).cumsum(1, Kind::Float).lt_tensor(&points);
        let places = passed.sum_dim_intlist(1, true, Kind::Int64).clamp_max(count - 1);
        list(tokens.gather(1, &places, false).squeeze_dim(1))
    }
}

impl Model {
    /// `samples` outputs for each source, each up to its end mark or to `length` tokens.
    pub fn generate(
        &self,
        sources: &[&[i64]],
        samples: usize,
        length: usize,
        mut choice: Choice,
    ) -> Vec<Vec<i64>> {
        let _guard = tch::no_grad_guard();
        let mut context = self
            .encode(sources, false)
            .select(&repeats(sources.len(), samples))
            .cached(length as i64);
        let mut outputs = vec![Vec::new(); sources.len() * samples];
        // The output of each row of the context, for as long as it is unfinished.
        let mut rows: Vec<Option<usize>> = (0..outputs.len()).map(Some).collect();
        let mut last = vec![self.config.decoder_start_token_id; rows.len()];
        for _ in 0..length {
            let tokens = Tensor::from_slice(&last).unsqueeze(1).to(self.device());
            last = choice
                .next(&self.logits(&self.decode(&mut context, &tokens, false).squeeze_dim(1)));
            for (row, &token) in rows.iter_mut().zip(&last) {
                row.inspect(|&output| outputs[output].push(token));
                row.take_if(|_| token == self.config.eos_token_id);
            }
            // Dropping rows copies the cache, so it waits until it pays.
            let live: Vec<i64> =
                (0..).zip(&rows).filter_map(|(at, row)| row.and(Some(at))).collect();
            if live.is_empty() {
                break;
            } else if 2 * live.len() <= rows.len() {
                context = context.select(&live);
                last = live.iter().map(|&row| last[row as usize]).collect();
                rows.retain(Option::is_some);
            }
        }
        outputs
    }
}

/// Each index below `count`, `times` in a row.
pub(crate) fn repeats(count: usize, times: usize) -> Vec<i64> {
    (0..count * times).map(|index| (index / times) as i64).collect()
}
