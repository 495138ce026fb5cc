//! Tells how much of a network survives in a precision.

use std::io::Write;

use anyhow::Result;
use rlopt::Model;
use rlopt_export::compare::{Agreement, Answers, compare};
use rlopt_export::{Graph, Precision, Row, compile};

use rlopt_support::progress::note;

/// Rows that took no part in calibration, and what the network should give for them.
pub struct Check<'a> {
    pub graph: &'a Graph,
    pub calibration: &'a [Row],
    pub rows: &'a [Row],
    pub expected: Answers,
    /// Completes "the same decision as ...".
    pub reference: String,
}

impl Check<'_> {
    fn agreement(&self, file: &[u8]) -> Result<Agreement> {
        compare(Model::load(file)?, self.rows, &self.expected)
    }

    /// Prints how well `file` agrees. If that is not well enough, names a precision that would.
    pub fn report(&self, file: &[u8], precision: Precision, out: &mut impl Write) -> Result<()> {
        let agreement = self.agreement(file)?;
        let Agreement { same, decisions, error } = agreement;
        if let Some(share) = agreement.share() {
            // Rounded down: 100% must mean every one.
            let percent = (1e4 * share).floor() / 100.0;
            writeln!(
                out,
                "{precision} makes the same decision as {}: {percent:.2}% ({same} of {decisions})",
                self.reference
            )?;
        } else {
            writeln!(out, "{precision} is compared with {}", self.reference)?;
        }
        writeln!(out, "largest error: {error:.1e} of the largest output")?;
        if agreement.is_exact_enough() {
            return Ok(());
        }

        let keeps = |&other: &Precision| {
            let agreement =
                compile(self.graph, other, self.calibration).and_then(|file| self.agreement(&file));
            agreement.is_ok_and(|agreement| agreement.is_exact_enough())
        };
        let better =
            Precision::ALL.into_iter().skip_while(|&other| other != precision).skip(1).find(keeps);
        let advice =
            better.map(|better| format!("; --precision {better} does not")).unwrap_or_default();
        let level = if agreement.is_faithful() { "note" } else { "warning" };
        note(match decisions - same {
            0 => format!(
                "{level}: {precision} changes an output by more than 1% of the largest{advice}"
            ),
            changed => {
                format!("{level}: {precision} changes {changed} of {decisions} decisions{advice}")
            }
        });
        Ok(())
    }
}
