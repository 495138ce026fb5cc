//! Runs a policy's model on recorded decisions, as the plugin would have.

use anyhow::{Context, Result};
use rlopt::Model;
use rlopt_export::policy::{LOGITS, MASK};
use rlopt_export::{Row, Session, encoder};

use crate::episode::column;
use crate::tokens::{self, Vocabulary};

/// Where one element of a model's inputs comes from. A number is a column of the record.
#[derive(Clone, Copy)]
enum Source {
    Mask,
    Feature(usize),
    Opcode(usize),
}

/// Fills a model's inputs from recorded decisions.
pub struct Binding {
    /// For each element of the inputs, the candidate that it is about and where it comes from.
    sources: Vec<(usize, Source)>,
    /// The number of candidates that the model takes in one run.
    candidates_per_run: usize,
    /// The number of features that are recorded for each candidate.
    width: usize,
    vocabulary: Vocabulary,
}

impl Binding {
    /// Binds each of the model's inputs to the `recorded` feature of the same name.
    pub fn new(model: Model, recorded: &[String]) -> Result<Self> {
        let is_token = |name: &str| encoder::INPUTS.contains(&name);
        let plain_input = model.inputs().find(|input| !is_token(input.name()));
        let candidates_per_run = plain_input.map_or(1, |input| input.elements());

        let mut sources = Vec::new();
        for input in model.inputs() {
            let name = input.name();
            let per_candidate = input.elements().div_ceil(candidates_per_run);
            for element in 0..input.elements() {
                let token =
                    || column(recorded, &tokens::feature_name(name, element % per_candidate));
                let source = match name {
                    MASK => Source::Mask,
                    _ if name == encoder::INPUTS[0] => Source::Opcode(token()?),
                    _ if is_token(name) => Source::Feature(token()?),
                    _ => Source::Feature(column(recorded, name)?),
                };
                sources.push((element / per_candidate, source));
            }
        }
        let opcodes = model.metadata_value(encoder::VOCABULARY).unwrap_or_default();
        let vocabulary = Vocabulary::new(opcodes.split(' '));
        Ok(Self { sources, candidates_per_run, width: recorded.len(), vocabulary })
    }

    /// The model's inputs for each run that a decision takes.
    pub fn inputs(&self, decision: &[f32]) -> impl Iterator<Item = Row> {
        let runs = decision.chunks(self.candidates_per_run * self.width);
        runs.map(|candidates| self.inputs_of_run(candidates))
    }

    /// The model may have room for more candidates than were recorded. Those places are masked, and
    /// repeat the recorded candidates so that calibration sees only realistic values.
    fn inputs_of_run(&self, candidates: &[f32]) -> Row {
        let mut inputs = Row::with_capacity(self.sources.len());
        for &(candidate, source) in &self.sources {
            let start = candidate * self.width;
            let value = |column: usize| candidates[(start + column) % candidates.len()];
            inputs.push(match source {
                Source::Mask => f32::from(start < candidates.len()),
                Source::Feature(column) => value(column),
                Source::Opcode(column) => self.vocabulary.index(value(column)),
            });
        }
        inputs
    }
}

/// A policy's model, ready to be asked about recorded decisions.
pub struct PolicySession<'a> {
    binding: Binding,
    session: Session<'a>,
    /// The index of the output that is asked for.
    output: usize,
}

impl<'a> PolicySession<'a> {
    /// A model that has no logits must give its action as the output `action_name`.
    pub fn new(model: Model<'a>, recorded: &[String], action_name: &str) -> Result<Self> {
        let find = |name| model.outputs().position(|output| output.name() == name);
        let output = find(LOGITS).or_else(|| find(action_name)).context("there are no logits")?;
        Ok(Self { binding: Binding::new(model, recorded)?, session: Session::new(model), output })
    }

    /// The logit of each action or recorded candidate, or else the one number that is the action.
    pub fn outputs(&mut self, decision: &[f32]) -> Result<Vec<f32>> {
        let mut outputs = Vec::new();
        for inputs in self.binding.inputs(decision) {
            outputs.append(&mut self.session.run(&inputs)?[self.output]);
        }
        if self.binding.candidates_per_run > 1 {
            outputs.truncate(decision.len() / self.binding.width);
        }
        Ok(outputs)
    }
}

#[cfg(test)]
mod tests {
    use rlopt_toolchain::plugin::protocol::{allocation, common};

    use super::*;

    /// The export crate knows nothing of the plugin, so it has these names and numbers itself.
    #[test]
    fn exported_policies_have_what_the_plugin_looks_for() {
        assert_eq!(LOGITS, common::LOGITS_OUTPUT);
        assert_eq!(MASK, allocation::MASK_INPUT);
        assert_eq!(encoder::VOCABULARY, allocation::VOCABULARY_KEY);
        assert_eq!(encoder::INPUTS, allocation::Token::KEYS);
        assert_eq!(encoder::FIRST_OPCODE, allocation::FIRST_OPCODE);
        assert_eq!(encoder::UNKNOWN, allocation::UNKNOWN_OPCODE as f32);
    }
}
