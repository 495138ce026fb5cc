//! From recorded features to what a policy takes: in training, and as a model.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rlopt::Model;
use rlopt_export::encoder::{self, FIRST_OPCODE, TOKEN, UNKNOWN};
use rlopt_export::policy::{self, LOGITS, MASK, Scorer};
use rlopt_export::{Graph, Row, Session};
use rlopt_learn::{Action, Layers, Quantiles, Shape};
use rlopt_rollout::study::{opcode_id, token_features};
use serde::{Deserialize, Serialize};

use crate::config::Config;

/// A policy's inputs. A feature that names a category comes once for each of its boundaries.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inputs {
    pub features: Vec<String>,
    pub quantiles: Quantiles,
    /// None for a fixed set of actions.
    #[serde(default)]
    pub scorer: Option<Scorer>,
}

impl Inputs {
    fn encoder(&self) -> Option<&encoder::Shape> {
        self.scorer.as_ref()?.encoder.as_ref()
    }

    /// The candidates that an episode records of a decision.
    fn candidates(&self) -> usize {
        1 + usize::from(self.scorer.as_ref().is_some_and(|scorer| scorer.chooses))
    }

    /// What must be picked from an episode for each candidate.
    pub fn recorded(&self) -> Vec<String> {
        let tokens = token_features(self.encoder().map_or(0, |encoder| encoder.tokens));
        self.features.iter().cloned().chain(tokens).collect()
    }

    /// The numbers that this makes for a decision.
    pub fn width(&self) -> usize {
        self.candidates() * self.recorded().len()
    }

    /// How many decisions a policy keeps for calibration, and again for checking.
    pub fn kept_decisions(&self) -> usize {
        if self.scorer.is_some() { 1000 } else { 10_000 }
    }

    /// A network for them. `choices` counts only for a fixed set of actions.
    pub fn shape(&self, config: &Config, choices: usize) -> Shape {
        let is_number = self.scorer.as_ref().is_some_and(|scorer| !scorer.chooses);
        Shape {
            features: self.width(),
            roots: config.roots,
            hidden: config.hidden.clone(),
            outputs: if self.scorer.is_some() { self.candidates() } else { choices },
            action: if is_number { Action::Number } else { Action::Choice },
            candidates: self.candidates(),
            encoder: self.encoder().cloned(),
            fine_tune: config.fine_tune,
        }
    }

    /// Turns decisions that have been picked from an episode into the network's inputs.
    pub fn normalise(&self, picked: &[f32]) -> Vec<f32> {
        let opcodes = Opcodes::new(self.encoder().into_iter().flat_map(|it| &it.opcodes));
        let mut inputs = Vec::with_capacity(picked.len());
        for row in picked.chunks(self.width() / self.candidates()) {
            let (features, tokens) = row.split_at(self.features.len());
            self.quantiles.normalise(features.iter().copied(), &mut inputs);
            inputs.extend(tokens.as_chunks().0.iter().flat_map(|&token| opcodes.translate(token)));
        }
        inputs
    }

    pub fn graph(&self, layers: Layers, decision: &str) -> Result<Graph> {
        let boundaries = &self.quantiles.boundaries;
        match &self.scorer {
            Some(scorer) => scorer.graph(&self.features, boundaries, layers, decision),
            None => policy::graph(&self.features, boundaries, layers, decision),
        }
    }
}

/// An encoder's number for each recorded opcode.
pub struct Opcodes(HashMap<u32, f32>);

impl Opcodes {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let ids = names.into_iter().map(|name| opcode_id(name.as_ref()));
        Self(ids.zip((FIRST_OPCODE..).map(|index| index as f32)).chain([(0, 0.0)]).collect())
    }

    fn number(&self, recorded: f32) -> f32 {
        self.0.get(&(recorded as u32)).copied().unwrap_or(UNKNOWN)
    }

    pub fn translate(&self, mut token: [f32; TOKEN]) -> [f32; TOKEN] {
        token[0] = self.number(token[0]);
        token
    }
}

enum Source {
    Mask,
    Feature(usize),
    Opcode(usize),
}

/// Fills a model's inputs from recorded decisions, as the plugin would.
pub struct Binding {
    /// For each element of the inputs, its row and where it comes from.
    sources: Vec<(usize, Source)>,
    rows: usize,
    recorded: usize,
    opcodes: Opcodes,
}

impl Binding {
    /// `recorded` names the numbers that a decision has for each candidate.
    pub fn new(model: Model, recorded: &[String]) -> Result<Self> {
        let column = |name: &str| {
            let found = recorded.iter().position(|other| other == name);
            found.with_context(|| format!("the feature {name} was not recorded"))
        };
        let is_token = |name: &str| encoder::INPUTS.contains(&name);
        let plain = model.inputs().find(|input| !is_token(input.name()));
        let (rows, mut sources) = (plain.map_or(1, |input| input.elements()), Vec::new());
        for input in model.inputs() {
            let (name, each) = (input.name(), input.elements().div_ceil(rows));
            for element in 0..input.elements() {
                let token = || column(&format!("{name}.{}", element % each));
                let source = match name {
                    MASK => Source::Mask,
                    _ if name == encoder::INPUTS[0] => Source::Opcode(token()?),
                    _ if is_token(name) => Source::Feature(token()?),
                    _ => Source::Feature(column(name)?),
                };
                sources.push((element / each, source));
            }
        }
        let names = model.metadata_value(encoder::VOCABULARY).unwrap_or_default();
        Ok(Self {
            sources,
            rows,
            recorded: recorded.len(),
            opcodes: Opcodes::new(names.split(' ')),
        })
    }

    /// The runs that a decision takes. Masked rows repeat the others, so they calibrate alike.
    pub fn runs(&self, decision: &[f32]) -> impl Iterator<Item = Row> {
        decision.chunks(self.rows * self.recorded).map(|given| {
            let value =
                |row: usize, column: usize| given[(row * self.recorded + column) % given.len()];
            let element = |&(row, ref source): &(usize, Source)| match *source {
                Source::Mask => f32::from(row * self.recorded < given.len()),
                Source::Feature(column) => value(row, column),
                Source::Opcode(column) => self.opcodes.number(value(row, column)),
            };
            self.sources.iter().map(element).collect()
        })
    }
}

/// A policy's model, to be asked about recorded decisions.
pub struct Oracle<'a> {
    binding: Binding,
    session: Session<'a>,
    output: usize,
}

impl<'a> Oracle<'a> {
    /// A model without logits gives its action as the output `decision`.
    pub fn new(model: Model<'a>, recorded: &[String], decision: &str) -> Result<Self> {
        let find = |name| model.outputs().position(|output| output.name() == name);
        let output = find(LOGITS).or_else(|| find(decision)).context("there are no logits")?;
        Ok(Self { binding: Binding::new(model, recorded)?, session: Session::new(model), output })
    }

    /// What the network in training would give for it.
    pub fn outputs(&mut self, decision: &[f32]) -> Result<Vec<f32>> {
        let mut all = Vec::new();
        for run in self.binding.runs(decision) {
            all.append(&mut self.session.run(&run)?[self.output]);
        }
        if self.binding.rows > 1 {
            all.truncate(decision.len() / self.binding.recorded);
        }
        Ok(all)
    }
}
