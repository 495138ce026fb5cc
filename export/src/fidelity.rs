//! Tells how much of a network survives in a precision.

use std::fmt;

use anyhow::Result;
use rlopt::Model;

use crate::compare::{Agreement, Answers, FAITHFUL_ERROR, FAITHFUL_SHARE, compare_each};
use crate::lower::INT8_LAYERS;
use crate::{Graph, Precision, Row, compile};

/// Rows that took no part in calibration, and what the network should give for them.
pub struct Reference<'a> {
    /// The rows.
    pub rows: &'a [Row],
    /// The outputs for each of them.
    pub expected: Answers,
    /// Where those come from. It completes "the same decision as ...".
    pub name: String,
    /// Whether the network is known to be used for its decisions alone, as rlopt's policies are.
    /// Otherwise the values of each output matter too.
    pub only_decides: bool,
}

/// The most changes that a warning lists.
const MAX_CHANGES: usize = 8;

/// What a precision changes in an output, in words.
struct Change {
    text: String,
    is_serious: bool,
}

/// Each output is judged on its own, so that none hides behind those that agree.
fn changes(model: Model, agreements: &[Agreement], only_decides: bool) -> Vec<Change> {
    let ignores_values = only_decides && agreements.iter().any(|it| it.decisions > 0);
    let mut changes = Vec::new();
    for (output, &agreement @ Agreement { decisions, same, error }) in
        model.outputs().zip(agreements)
    {
        let name = output.name();
        if let Some(share) = agreement.share().filter(|_| same < decisions) {
            let text = format!("{} of {decisions} decisions in {name:?}", decisions - same);
            changes.push(Change { text, is_serious: share < FAITHFUL_SHARE });
        }
        if error > FAITHFUL_ERROR && !ignores_values {
            let text =
                format!("the output {name:?} by up to {:.1}% of its largest value", 100.0 * error);
            changes.push(Change { text, is_serious: true });
        }
    }
    changes.sort_by_key(|change| !change.is_serious);
    changes
}

/// How well a model agrees with its reference. Displayed, it is a few lines for the user.
pub struct Fidelity {
    precision: Precision,
    /// The layers of a w8a8 model that are in int8 instead, if any.
    int8_layers: Option<String>,
    reference: String,
    agreement: Agreement,
    changes: Vec<Change>,
    /// If there are changes, the first wider precision that makes none.
    better_precision: Option<Precision>,
}

impl Fidelity {
    /// Compares `file`, which was compiled from `graph` with this precision and calibration.
    pub fn measure(
        file: &[u8],
        graph: &Graph,
        precision: Precision,
        calibration: &[Row],
        reference: Reference,
    ) -> Result<Self> {
        let judge = |file: &[u8]| -> Result<_> {
            let model = Model::load(file)?;
            let agreements = compare_each(model, reference.rows, &reference.expected)?;
            Ok((
                Agreement::of_all(&agreements),
                changes(model, &agreements, reference.only_decides),
            ))
        };
        let (agreement, changes) = judge(file)?;
        let mut better_precision = None;
        if !changes.is_empty() {
            let mut wider = Precision::ALL.into_iter().skip_while(|&it| it != precision).skip(1);
            better_precision = wider.find(|&other| {
                let verdict = compile(graph, other, calibration).and_then(|it| judge(&it));
                verdict.is_ok_and(|(_, changes)| changes.is_empty())
            });
        }
        let int8_layers = Model::load(file)?.metadata_value(INT8_LAYERS).map(str::to_owned);
        Ok(Self {
            precision,
            int8_layers,
            reference: reference.name,
            agreement,
            changes,
            better_precision,
        })
    }

    /// A warning or a note for the user, unless the model is exact enough.
    pub fn warning(&self) -> Option<String> {
        let Self { precision, changes, .. } = self;
        let severity = if changes.first()?.is_serious { "warning" } else { "note" };
        let listed: Vec<&str> =
            changes.iter().take(MAX_CHANGES).map(|change| &*change.text).collect();
        let change =
            listed.join(", and ") + if changes.len() > MAX_CHANGES { ", and more" } else { "" };
        let advice = self.better_precision.map(|better| format!("; --precision {better} does not"));
        Some(format!("{severity}: {precision} changes {change}{}", advice.unwrap_or_default()))
    }
}

impl fmt::Display for Fidelity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { precision, reference, agreement, .. } = self;
        let Agreement { same, decisions, error } = agreement;
        if let Some(layers) = &self.int8_layers {
            writeln!(out, "layers with 16-bit activations, to keep decisions: {layers}")?;
        }
        if let Some(share) = agreement.share() {
            // It is rounded down, because 100% must mean every decision.
            let percent = (1e4 * share).floor() / 100.0;
            writeln!(
                out,
                "{precision} makes the same decision as {reference}: {percent:.2}% ({same} of {decisions})"
            )?;
        } else {
            writeln!(out, "{precision} is compared with {reference}")?;
        }
        write!(out, "largest error: {error:.1e} of the largest output")
    }
}
