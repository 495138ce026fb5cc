//! Self-supervised training of the live-range encoder, with a head for each of five tasks.

use rand::RngExt;
use rand::seq::SliceRandom;
use rlopt_export::encoder::{FIRST_OPCODE, HIDDEN, Shape, TOKEN};
use tch::{Kind, Tensor};

use crate::Trainable;
use crate::adam::Adam;
use crate::{Layers, Random, encoder, tensors};

const HEAD_WIDTH: usize = 128;
/// The share of opcodes that is hidden, besides one in each range.
const HIDDEN_SHARE: f64 = 0.1;
/// A minibatch has ranges of like length, and about this many tokens.
const MINIBATCH_TOKENS: usize = 1024;
const LEARNING_RATE: f64 = 4e-3;
/// The losses of the states are of numbers from 0 to 1, and so are small. Those of the actions rest
/// on few examples in a minibatch, and so are noisy.
const WEIGHTS: [f64; 5] = [1.0, 3.0, 0.1, 3.0, 0.1];

/// A candidate's normalised features, and whether it was chosen.
#[derive(Clone)]
pub struct Step {
    /// Its features, each from 0 to 1.
    pub state: Vec<f32>,
    /// Whether it was evicted.
    pub action: bool,
}

/// A live range.
pub struct Example {
    /// Its tokens, with no padding. There is at least one.
    pub tokens: Vec<[f32; TOKEN]>,
    /// Its part in a decision, if this example was recorded at one.
    pub now: Option<Step>,
    /// Its part in the next decision that it takes part in.
    pub next: Option<Step>,
}

/// A task's result: an accuracy, or a mean squared error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    /// The result of the encoder and its head.
    pub encoder: f64,
    /// The result of the best constant answer on the same examples.
    pub constant: f64,
}

/// An encoder and its heads.
pub struct Pretraining {
    shape: Shape,
    features: usize,
    /// The encoder's parameters come first, and then four for each head.
    parameters: Vec<Tensor>,
}

impl Trainable for Pretraining {
    fn parameters(&self) -> &[Tensor] {
        &self.parameters
    }
}

/// One value for each task: masked opcodes, state, action, next state and next action.
type Tasks<T> = [T; 5];

/// A head's outputs, and then its targets. For classes, those are a vector of indices.
struct Answers(Tensor, Tensor);

impl Answers {
    fn are_classes(&self) -> bool {
        self.1.dim() == 1
    }

    /// The mean loss, or zero if there are no targets.
    fn loss(&self) -> Tensor {
        let Self(outputs, targets) = self;
        let each = if self.are_classes() {
            -outputs.log_softmax(1, Kind::Float).gather(1, &targets.unsqueeze(1), false)
        } else {
            (outputs - targets).square()
        };
        each.sum(Kind::Float) / each.numel().max(1) as f64
    }

    fn score(&self) -> Score {
        let Self(outputs, targets) = self;
        if targets.numel() == 0 {
            return Score::default();
        } else if self.are_classes() {
            let share = |guess: Tensor| tensors::mean(&guess.eq_tensor(targets));
            return Score {
                encoder: share(outputs.argmax(1, false)),
                constant: share(targets.mode(0, false).0),
            };
        }
        let error = |guess: &Tensor| tensors::mean(&(guess - targets).square());
        Score { encoder: error(outputs), constant: error(&targets.mean_dim(0, true, Kind::Float)) }
    }
}

impl Pretraining {
    /// An encoder and heads with random weights, for states of this many features.
    pub fn new(shape: Shape, features: usize, random: &mut Random) -> Self {
        let (opcodes, encoding) = (FIRST_OPCODE + shape.opcodes.len(), shape.encoding);
        let heads = [
            [shape.width, opcodes],
            [encoding, features],
            [encoding, 2],
            [encoding + 2, features],
            [encoding + 2, 2],
        ];
        let heads = heads.into_iter().flat_map(|[from, to]| [[from, HEAD_WIDTH], [HEAD_WIDTH, to]]);
        let sizes = shape.sizes().into_iter().chain(heads);
        let parameters = sizes.flat_map(|[from, to]| tensors::layer(from, to, random)).collect();
        Self { shape, features, parameters }
    }

    fn split(&self) -> (&[Tensor], &[Tensor]) {
        self.parameters.split_at(2 * self.shape.sizes().len())
    }

    /// The encoder, for export.
    pub fn layers(&self) -> Layers {
        tensors::layers(self.split().0)
    }

    /// The encoding and the states of one range's tokens, with padding.
    pub fn outputs(&self, tokens: &[[f32; TOKEN]]) -> [Vec<f32>; 2] {
        let tokens = tensors::rows(tokens.as_flattened(), TOKEN).unsqueeze(0);
        let [states, encoding] =
            tch::no_grad(|| encoder::run(&self.shape, self.split().0, &tokens));
        [&encoding, &states].map(tensors::values)
    }

    /// Trains until `progress`, which is told the count of steps and the last loss, reaches 1.
    pub fn train(
        &self,
        examples: &[Example],
        random: &mut Random,
        mut progress: impl FnMut(usize, f64) -> f64,
    ) {
        let (mut adam, mut steps, mut done) = (Adam::new(self), 0, 0.0);
        while !examples.is_empty() {
            for batch in minibatches(examples, random) {
                let answers = self.answers(&batch, random);
                let loss: Tensor =
                    answers.iter().zip(WEIGHTS).map(|(task, weight)| task.loss() * weight).sum();
                steps += 1;
                adam.step(
                    self,
                    &loss,
                    LEARNING_RATE * (1.0 - done) * (steps as f64 / 50.0).min(1.0),
                );
                done = progress(steps, loss.double_value(&[]));
                if done >= 1.0 {
                    return;
                }
            }
        }
    }

    /// Masked opcodes, state, action, next state and next action, on at least one example. An
    /// opcode that the encoder does not know counts as a miss.
    pub fn scores(&self, examples: &[Example], random: &mut Random) -> Tasks<Score> {
        let batches = minibatches(examples, random);
        let all: Vec<_> =
            tch::no_grad(|| batches.iter().map(|batch| self.answers(batch, random)).collect());
        std::array::from_fn(|task| {
            let (outputs, targets): (Vec<_>, Vec<_>) =
                all.iter().map(|tasks| (&tasks[task].0, &tasks[task].1)).unzip();
            let outputs = Tensor::cat(&outputs, 0);
            if task == 0 {
                let _ = outputs.narrow(1, 0, FIRST_OPCODE as i64).fill_(f64::NEG_INFINITY);
            }
            Answers(outputs, Tensor::cat(&targets, 0)).score()
        })
    }

    fn answers(&self, batch: &[&Example], random: &mut Random) -> Tasks<Answers> {
        let length = batch.iter().map(|example| example.tokens.len()).max().unwrap_or(1);
        let (mut tokens, mut places, mut hidden) = (Vec::new(), Vec::new(), Vec::new());
        for (index, example) in batch.iter().enumerate() {
            let surely = random.random_range(0..example.tokens.len());
            for (place, &(mut token)) in example.tokens.iter().enumerate() {
                if place == surely || random.random_bool(HIDDEN_SHARE) {
                    places.push(tokens.len() as f32);
                    hidden.push(std::mem::replace(&mut token[0], HIDDEN));
                }
                tokens.push(token);
            }
            tokens.resize((index + 1) * length, [0.0; TOKEN]);
        }
        let tokens =
            tensors::rows(tokens.as_flattened(), TOKEN).reshape([-1, length as i64, TOKEN as i64]);
        let (front, heads) = self.split();
        let [states, encodings] = encoder::run(&self.shape, front, &tokens);

        let indices = |values: &[f32]| tensors::rows(values, 1).squeeze_dim(1).to_kind(Kind::Int64);
        let targets = |steps: Vec<&Step>| {
            let states: Vec<f32> =
                steps.iter().flat_map(|step| step.state.iter().copied()).collect();
            let actions: Vec<f32> = steps.iter().map(|step| step.action.into()).collect();
            (tensors::rows(&states, self.features), indices(&actions))
        };
        let (state, action) =
            targets(batch.iter().filter_map(|example| example.now.as_ref()).collect());
        let deciding: Vec<usize> = (0..batch.len()).filter(|&i| batch[i].now.is_some()).collect();
        let rows: Vec<f32> = deciding.iter().map(|&row| row as f32).collect();
        let encodings = encodings.index_select(0, &indices(&rows));
        let (next_state, next_action) =
            targets(batch.iter().filter_map(|example| example.next.as_ref()).collect());
        let going_on: Vec<f32> = (0..rows.len())
            .filter(|&i| batch[deciding[i]].next.is_some())
            .map(|i| i as f32)
            .collect();
        let joined = Tensor::cat(&[&encodings, &action.one_hot(2).to_kind(Kind::Float)], 1)
            .index_select(0, &indices(&going_on));
        let head = |task: usize, x: &Tensor| tensors::perceptron(&heads[4 * task..][..4], x);
        [
            Answers(
                head(0, &states.flatten(0, 1).index_select(0, &indices(&places))),
                indices(&hidden),
            ),
            Answers(head(1, &encodings), state),
            Answers(head(2, &encodings), action),
            Answers(head(3, &joined), next_state),
            Answers(head(4, &joined), next_action),
        ]
    }
}

/// One pass over the examples, in a random order.
fn minibatches<'a>(examples: &'a [Example], random: &mut Random) -> Vec<Vec<&'a Example>> {
    let mut order: Vec<&Example> = examples.iter().collect();
    order.shuffle(random);
    let class = |example: &Example| example.tokens.len().next_power_of_two().max(4);
    order.sort_by_key(|example| class(example));
    let groups = order.chunk_by(|a, b| class(a) == class(b));
    let mut batches: Vec<_> = groups
        .flat_map(|group| group.chunks(MINIBATCH_TOKENS / class(group[0])))
        .map(<[_]>::to_vec)
        .collect();
    batches.shuffle(random);
    batches
}
