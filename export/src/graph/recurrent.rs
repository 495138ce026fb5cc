//! Recurrent layers.

use anyhow::{Result, bail, ensure};
pub use rlopt::format::Cell;
use rlopt::format::MAX_UNITS;

use super::{Filter, Graph, Operation, Value, Window};

/// The constants of a recurrent layer. The gates are in the order that [`Cell`] gives.
#[derive(Clone, Debug)]
pub struct Recurrent {
    /// Its kind.
    pub cell: Cell,
    /// Whether it goes from the last step to the first.
    pub reverse: bool,
    /// For each gate, each of its units, and each input.
    pub input_weights: Vec<f32>,
    /// For each gate and each of its units.
    pub input_bias: Vec<f32>,
    /// For each gate, each of its units, and each unit of the state.
    pub state_weights: Vec<f32>,
    /// For each gate and each of its units.
    pub state_bias: Vec<f32>,
    /// The magnitude that an LSTM's cell state is clipped to.
    pub cell_limit: Option<f32>,
}

impl Graph {
    /// Runs a layer over `x`, which is `[batch, steps, inputs]`. The state is `[batch, 1, units]`, with
    /// an LSTM's cell state as a second row. For each sequence, the result has a row for each step,
    /// and then the last cell state.
    pub fn recurrent(&mut self, x: Value, state: Value, mut layer: Recurrent) -> Result<Value> {
        let (&[batch, steps, inputs], &[own_batch, states, units]) =
            (self.shape(x), self.shape(state))
        else {
            bail!("{:?} and {:?} are not steps and a state", self.shape(x), self.shape(state))
        };
        ensure!(batch == own_batch, "its state does not fit a batch of {batch}");
        ensure!(units <= MAX_UNITS as usize, "it has more than {MAX_UNITS} units");
        let width = layer.cell.gates() * units;
        let sizes =
            [layer.input_bias.len(), layer.state_bias.len(), layer.state_weights.len(), states];
        ensure!(
            sizes == [width, width, width * units, layer.cell.states()],
            "its weights do not fit {units} units"
        );
        let is_finite = layer.state_weights.iter().chain(&layer.state_bias).all(|x| x.is_finite());
        ensure!(is_finite, "a weight or bias is infinite or NaN");
        self.spend(layer.state_weights.len())?;
        self.spend_work(batch * steps * layer.state_weights.len())?;

        // What the inputs add to the gates does not wait for the state, so all steps are done at once.
        let (weights, bias) =
            (std::mem::take(&mut layer.input_weights), std::mem::take(&mut layer.input_bias));
        let line = self.reshape(x, &[1, 1, batch * steps, inputs])?;
        let filter = Filter { weights, bias, groups: 1, scales: None };
        let gates = self.convolve(line, &filter, Window::POINT, Default::default())?;
        self.push(Operation::Recurrent(layer), &[gates, state], &[batch, steps + states - 1, units])
    }
}
