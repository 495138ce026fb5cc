//! Converts another tool's network, and checks the result against the same network in `f32`.

use std::io::BufRead;

use anyhow::{Result, ensure};
use rlopt::{AlignedBytes, Model};

use crate::compare::answers;
use crate::fidelity::{Fidelity, Reference};
use crate::{Arithmetic, Graph, Precision, Row, compile, rows};

/// The ranges that fewer rows than this show cannot be trusted, so such rows only serve to check.
pub const MIN_CALIBRATION_ROWS: usize = 32;
/// One in this many of the user's rows is kept out of calibration, to check on.
const HOLD_OUT_EVERY: usize = 4;
/// Without real rows, the check takes this many random ones, within this many values in all.
const RANDOM_ROWS: usize = 2000;
const MAX_RANDOM_VALUES: usize = 1 << 22;
/// Nor may they take more multiplications than this in windows, recurrent layers and trees.
const MAX_RANDOM_WORK: usize = 1 << 35;

/// A network on its way to a `.rlopt` file, with the rows that it is calibrated and checked on.
pub struct Conversion<'a> {
    graph: &'a Graph,
    /// The network in `f32`.
    exact: AlignedBytes,
    calibration: Vec<Row>,
    held_out: Vec<Row>,
    /// What the held-out rows are, in words.
    held_out_name: String,
}

impl<'a> Conversion<'a> {
    /// Starts with no calibration, and with random rows to check on.
    pub fn new(graph: &'a Graph) -> Result<Self> {
        let exact = compile(graph, Precision::F32, &[])?;
        let count = (MAX_RANDOM_VALUES / graph.row_size().max(1))
            .min(MAX_RANDOM_WORK / graph.work().max(1))
            .clamp(1, RANDOM_ROWS);
        let held_out = rows::random(Model::load(&exact)?, count).into_iter().map(to_f32).collect();
        let held_out_name = "random rows".into();
        Ok(Self { graph, exact, calibration: Vec::new(), held_out, held_out_name })
    }

    /// Takes typical inputs as JSON lines, from the file with this name. Most serve to calibrate,
    /// and the rest to check.
    pub fn read_rows(&mut self, text: impl BufRead, name: &str) -> Result<()> {
        let rows: Vec<_> = rows::read(Model::load(&self.exact)?, text).collect::<Result<_>>()?;
        ensure!(!rows.is_empty(), "it has no rows");
        let hold_out_every = if rows.len() < MIN_CALIBRATION_ROWS { 1 } else { HOLD_OUT_EVERY };
        self.held_out.clear();
        for (index, row) in rows.into_iter().map(to_f32).enumerate() {
            if index % hold_out_every == 0 {
                self.held_out.push(row);
            } else {
                self.calibration.push(row);
            }
        }
        self.held_out_name = format!("held-out rows of {name}");
        Ok(())
    }

    /// Whether it has rows to calibrate with.
    pub fn is_calibrated(&self) -> bool {
        !self.calibration.is_empty()
    }

    /// The `.rlopt` file.
    pub fn compile(&self, arithmetic: Arithmetic) -> Result<AlignedBytes> {
        compile(self.graph, arithmetic, &self.calibration)
    }

    /// How well a file from [`Self::compile`] agrees with the network in `f32`.
    pub fn check(&self, file: &[u8], precision: Precision) -> Result<Fidelity> {
        let reference = Reference {
            rows: &self.held_out,
            expected: answers(Model::load(&self.exact)?, &self.held_out)?,
            name: format!("f32 on {} {}", self.held_out.len(), self.held_out_name),
            only_decides: false,
        };
        Fidelity::measure(file, self.graph, precision, &self.calibration, reference)
    }
}

fn to_f32(row: Vec<f64>) -> Row {
    row.into_iter().map(|value| value as f32).collect()
}
