//! A model whose inputs are set by name, and the three kinds of action that it can answer with.

use super::Answer;
use crate::choose::{normal, softmax_weight, uniform};
use crate::{ElementType, Error, Model, Tensor, argmax, math, sample};

const MAX_FEATURES: usize = 256;
const SCRATCH_BYTES: usize = 32 << 10;
/// The density of the standard normal distribution at its mean.
const PEAK_DENSITY: f32 = 0.398_942_3;

/// A bit for each of the model's inputs.
#[derive(Clone, Copy, Default)]
struct Inputs([u64; MAX_FEATURES / 64]);

impl Inputs {
    fn put(&mut self, index: usize, is_in: bool) {
        let (word, bit) = (&mut self.0[index / 64], index % 64);
        *word = *word & !(1 << bit) | u64::from(is_in) << bit;
    }

    fn count(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}

/// The candidate that wins so far. Nothing is kept of the others, so there may be any number.
#[derive(Clone, Copy)]
struct Leader {
    index: usize,
    score: f32,
    /// The largest score so far, and the sum of all softmax weights relative to that one's.
    largest: f32,
    total_weight: f32,
}

pub(super) struct Policy<'a> {
    model: Model<'a>,
    logits: Tensor<'a>,
    /// The standard deviation with which a number is sampled.
    spread: Option<Tensor<'a>>,
    /// The generator's state, if actions are sampled.
    random: Option<u64>,
    /// The inputs that are set, and those of them that hold for all candidates.
    given: Inputs,
    shared: Inputs,
    /// The input after the one that was set last, where the search for a name begins.
    next_input: usize,
    leader: Option<Leader>,
    has_unscored_candidate: bool,
    scratch: [u64; SCRATCH_BYTES / 8],
}

impl<'a> Policy<'a> {
    pub fn new(model: Model<'a>, seed: Option<u64>) -> Result<Self, Error> {
        let inputs = model.input_records();
        if inputs.len() > MAX_FEATURES || inputs.iter().any(|input| input.elements != 1) {
            return Err(Error::WrongFeatures);
        }
        if model.scratch_size() > SCRATCH_BYTES {
            return Err(Error::ScratchTooSmall);
        }
        Ok(Self {
            model,
            logits: model.output("logits")?,
            spread: model.output("spread").ok(),
            random: seed,
            given: Inputs::default(),
            shared: Inputs::default(),
            next_input: 0,
            leader: None,
            has_unscored_candidate: false,
            scratch: [0; _],
        })
    }

    /// A feature that the model does not take is ignored, so that a host may gain new ones.
    pub fn set(&mut self, name: &[u8], value: f64, is_shared: bool) {
        let inputs = self.model.input_records();
        let mut order = (self.next_input..inputs.len()).chain(0..self.next_input);
        let Some(index) = order.find(|&index| self.model.name_of(&inputs[index]) == name) else {
            return;
        };
        self.next_input = index + 1;
        let is_finite = (value as f32).is_finite();
        self.given.put(index, is_finite);
        self.shared.put(index, is_finite && is_shared);

        let scratch: &mut [u8] = bytemuck::cast_slice_mut(&mut self.scratch);
        let place = &mut scratch[inputs[index].offset as usize..];
        let mut store = |bytes: &[u8]| place[..bytes.len()].copy_from_slice(bytes);
        match ElementType::from_code(inputs[index].element_type) {
            Some(ElementType::F32) => store(&(value as f32).to_ne_bytes()),
            Some(ElementType::F64) => store(&value.to_ne_bytes()),
            Some(ElementType::I32) => store(&(value as i32).to_ne_bytes()),
            Some(ElementType::I64) => store(&(value as i64).to_ne_bytes()),
            Some(ElementType::U8) => store(&[value as u8]),
            Some(ElementType::I8) | None => store(&(value as i8).to_ne_bytes()),
        }
    }

    pub fn forget_decision(&mut self) {
        (self.given, self.shared) = Default::default();
        (self.next_input, self.leader, self.has_unscored_candidate) = (0, None, false);
    }

    pub fn choose(&mut self, actions: usize) -> Option<Answer<usize>> {
        self.run(actions)?;
        let logits = self.logits.view(bytemuck::cast_slice(&self.scratch)).ok()?;
        let Some(random) = &mut self.random else {
            return Some(Answer { action: argmax(logits)?, probability: 1.0 });
        };
        let (action, largest) = (sample(logits, random)?, logits[argmax(logits)?]);
        let total: f32 = logits.iter().map(|&logit| softmax_weight(logit, largest)).sum();
        Some(Answer { action, probability: softmax_weight(logits[action], largest) / total })
    }

    /// When sampling, a candidate takes the lead with its share of all weights so far. That leaves
    /// each with its probability under the softmax of all scores.
    pub fn score_candidate(&mut self, index: usize) {
        let score = self.run(1).and_then(|()| self.finite_output(self.logits));
        self.given = self.shared;
        let Some(score) = score else {
            self.has_unscored_candidate = true;
            return;
        };
        let first = Leader { index, score, largest: score, total_weight: 0.0 };
        let leader = self.leader.get_or_insert(first);
        let mut takes_lead = score > leader.score;
        if let Some(random) = &mut self.random {
            let largest = leader.largest.max(score);
            leader.total_weight *= softmax_weight(leader.largest, largest);
            leader.total_weight += softmax_weight(score, largest);
            leader.largest = largest;
            takes_lead = uniform(random) * leader.total_weight < softmax_weight(score, largest);
        }
        if takes_lead {
            (leader.index, leader.score) = (index, score);
        }
    }

    pub fn choose_candidate(&mut self, last: usize) -> Option<Answer<usize>> {
        self.score_candidate(last);
        let Leader { index, score, largest, total_weight } =
            self.leader.filter(|_| !self.has_unscored_candidate)?;
        let probability =
            self.random.map_or(1.0, |_| softmax_weight(score, largest) / total_weight);
        Some(Answer { action: index, probability })
    }

    pub fn choose_number(&mut self) -> Option<Answer<f64>> {
        self.run(1)?;
        let mean = f64::from(self.finite_output(self.logits)?);
        let spread = self.spread.and_then(|spread| self.finite_output(spread)).unwrap_or(1.0);
        let Some(random) = &mut self.random else {
            return Some(Answer { action: mean, probability: 1.0 });
        };
        let noise = normal(random);
        Some(Answer {
            action: mean + f64::from(spread) * f64::from(noise),
            probability: PEAK_DENSITY * math::exp(-0.5 * noise * noise) / spread,
        })
    }

    /// Runs the model, if it has all its inputs and gives this many logits.
    fn run(&mut self, logits: usize) -> Option<()> {
        if self.given.count() < self.model.input_records().len() || self.logits.elements() != logits
        {
            return None;
        }
        self.model.run(bytemuck::cast_slice_mut(&mut self.scratch)).ok()
    }

    fn finite_output(&self, output: Tensor) -> Option<f32> {
        let values: &[f32] = output.view(bytemuck::cast_slice(&self.scratch)).ok()?;
        values.first().copied().filter(|value| value.is_finite())
    }
}
