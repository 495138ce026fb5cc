//! How closely two models of one network agree.

use anyhow::{Result, ensure};
use rlopt::{ElementType, Model};

use crate::{Row, Session};

pub(crate) const FAITHFUL_SHARE: f64 = 0.995;
pub(crate) const FAITHFUL_ERROR: f64 = 0.01;

/// The outputs for each row.
pub type Answers = Vec<Vec<Vec<f32>>>;

/// The result of a comparison.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    /// The decisions that were compared. There are none if the network only predicts a number.
    pub decisions: usize,
    /// Those that were the same.
    pub same: usize,
    /// The largest difference in a float output, as a share of that output's largest magnitude.
    pub error: f64,
}

impl Agreement {
    /// That of all these outputs together.
    pub fn of_all(outputs: &[Self]) -> Self {
        outputs.iter().fold(Self::default(), |all, one| Self {
            decisions: all.decisions + one.decisions,
            same: all.same + one.same,
            error: all.error.max(one.error),
        })
    }

    /// The share of decisions that were the same.
    pub fn share(&self) -> Option<f64> {
        (self.decisions > 0).then(|| self.same as f64 / self.decisions as f64)
    }
}

/// Runs a model on every row.
pub fn answers(model: Model, rows: &[Row]) -> Result<Answers> {
    let mut session = Session::new(model);
    rows.iter().map(|row| session.run(row)).collect()
}

/// Compares `model` on `rows` with the `expected` outputs.
pub fn compare(model: Model, rows: &[Row], expected: &Answers) -> Result<Agreement> {
    Ok(Agreement::of_all(&compare_each(model, rows, expected)?))
}

/// The same for each output.
///
/// A decision is each element of an integer output. If there is no such output, it is the argmax
/// over the last axis longer than one, in each float output.
pub fn compare_each(model: Model, rows: &[Row], expected: &Answers) -> Result<Vec<Agreement>> {
    let found = answers(model, rows)?;
    let is_float = |element_type| matches!(element_type, ElementType::F32 | ElementType::F64);
    let decides_itself = model.outputs().any(|output| !is_float(output.element_type()));
    let mut agreements = Vec::new();
    for (index, output) in model.outputs().enumerate() {
        let mut agreement = Agreement::default();
        let choices = output.shape().iter().rev().find(|&&size| size > 1);
        let (mut largest, mut difference) = (f64::MIN_POSITIVE, 0.0f64);
        for (found, expected) in found.iter().zip(expected) {
            let (found, expected) =
                (&found[index], expected.get(index).map_or(&[][..], |values| values));
            ensure!(
                found.len() == expected.len(),
                "the output {:?} differs in size",
                output.name()
            );
            let mut count = |same: bool| {
                agreement.decisions += 1;
                agreement.same += usize::from(same);
            };
            if !is_float(output.element_type()) {
                found.iter().zip(expected).for_each(|(a, b)| count(*a == b.trunc()));
                continue;
            }
            if let Some(&choices) = choices.filter(|_| !decides_itself) {
                let pairs = found.chunks(choices as usize).zip(expected.chunks(choices as usize));
                pairs.for_each(|(a, b)| count(rlopt::argmax(a) == rlopt::argmax(b)));
            }
            for (&a, &b) in found.iter().zip(expected) {
                if a.is_finite() && b.is_finite() {
                    largest = largest.max(f64::from(b).abs());
                    difference = difference.max((f64::from(a) - f64::from(b)).abs());
                } else if a != b && !(a.is_nan() && b.is_nan()) {
                    difference = f64::INFINITY;
                }
            }
        }
        agreements.push(Agreement { error: difference / largest, ..agreement });
    }
    Ok(agreements)
}
