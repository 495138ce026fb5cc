//! RNN, GRU and LSTM.

use anyhow::{Result, bail, ensure};

use super::call::Call;
use crate::graph::{Cell, Recurrent};
use crate::import::{Builder, Tensor};

/// The cell, whose activations must be the usual ones.
fn cell(call: &Call) -> Result<Cell> {
    let activations = call.strings("activations")?.unwrap_or_default();
    let (cell, usual): (_, &[&str]) = match call.operator() {
        "LSTM" => (Cell::Lstm, &["Sigmoid", "Tanh", "Tanh"]),
        "GRU" if call.flag("linear_before_reset", false)? => {
            (Cell::GruResetAfter, &["Sigmoid", "Tanh"])
        }
        "GRU" => (Cell::Gru, &["Sigmoid", "Tanh"]),
        _ if activations.first().is_some_and(|it| it.eq_ignore_ascii_case(b"Relu")) => {
            (Cell::Relu, &["Relu"])
        }
        _ => (Cell::Plain, &["Tanh"]),
    };
    for (given, usual) in activations.iter().zip(usual.iter().cycle()) {
        let is_usual = given.eq_ignore_ascii_case(usual.as_bytes());
        ensure!(
            is_usual,
            "the activation {:?} is not supported in place of {usual}",
            String::from_utf8_lossy(given)
        );
    }
    ensure!(!call.flag("input_forget", false)?, "input_forget is not supported");
    Ok(cell)
}

pub(super) fn translate(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let (cell, is_batch_first) = (cell(call)?, call.flag("layout", false)?);
    let ways: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = call.choice("direction", &ways)?;
    let (x, input_weights, state_weights) = (call.input(0)?, call.input(1)?, call.input(2)?);
    let (3, &[_, _, units]) = (x.rank(), &state_weights.shape[..]) else {
        bail!("its input and its weights must have three dimensions")
    };
    ensure!(
        call.int("hidden_size")?.is_none_or(|size| size == units as i64),
        "its hidden_size is not that of its weights"
    );
    let x = if is_batch_first { x.clone() } else { b.transpose(x, &[1, 0, 2])? };
    let (batch, steps, inputs) = (x.shape[0], x.shape[1], x.shape[2]);
    let is_whole = |lengths: &Tensor| b.uniform(lengths) == Some(steps as f32);
    ensure!(
        call.optional(4).is_none_or(is_whole),
        "its sequence_lens must be constants that cover all steps"
    );

    let width = cell.gates() * units;
    let constant = |x: &Tensor, shape: &[usize], name: &str| {
        ensure!(
            x.shape == [&[directions.len()], shape].concat(),
            "its {name} have the wrong shape, {:?}",
            x.shape
        );
        b.parameter(x, name)
    };
    let input_weights = constant(input_weights, &[width, inputs], "input weights")?;
    let state_weights = constant(state_weights, &[width, units], "recurrent weights")?;
    let biases = call.optional(3).map_or(Ok(vec![0.0; directions.len() * 2 * width]), |it| {
        constant(it, &[2 * width], "biases")
    })?;

    // From here on, tensors have the batch first and then the direction.
    let state_shape = [batch, directions.len(), units];
    let mut states = Vec::new();
    for index in 0..cell.states() {
        let state = match call.optional(5 + index) {
            Some(state) if is_batch_first || state.rank() != 3 => state.clone(),
            Some(state) => b.transpose(state, &[1, 0, 2])?,
            None => b.number(x.ty, 0.0).and_then(|zero| b.expand(&zero, &state_shape))?,
        };
        ensure!(
            state.shape == state_shape,
            "its initial state does not fit {units} units in a batch of {batch}"
        );
        states.push(state);
    }

    // For each direction: the outputs of all steps, the last of them, and the last cell state.
    let mut parts = vec![Vec::new(); 1 + cell.states()];
    for (direction, &reverse) in directions.iter().enumerate() {
        let part =
            |values: &[f32], size: usize, index: usize| values[index * size..][..size].to_vec();
        let layer = Recurrent {
            cell,
            reverse,
            input_weights: part(&input_weights, width * inputs, direction),
            input_bias: part(&biases, width, 2 * direction),
            state_weights: part(&state_weights, width * units, direction),
            state_bias: part(&biases, width, 2 * direction + 1),
            cell_limit: None,
        };
        let state = states
            .iter()
            .map(|all| b.take_range(all, 1, direction..direction + 1))
            .collect::<Result<Vec<_>>>()?;
        let result = b.recurrent(&x, &Vec::from_iter(&state), layer)?;
        let last = if reverse { 0 } else { steps - 1 };
        for (parts, rows) in parts.iter_mut().zip([0..steps, last..last + 1, steps..steps + 1]) {
            parts.push(b.take_range(&result, 1, rows)?);
        }
    }

    let mut outputs = Vec::new();
    for parts in parts {
        let joined = b.concat(&Vec::from_iter(&parts), 1)?;
        outputs.push(if outputs.is_empty() {
            let joined = b.reshape(&joined, &[batch, directions.len(), steps, units])?;
            b.transpose(&joined, if is_batch_first { &[0, 2, 1, 3] } else { &[2, 1, 0, 3] })?
        } else {
            b.transpose(&joined, if is_batch_first { &[0, 1, 2] } else { &[1, 0, 2] })?
        });
    }
    Ok(outputs)
}
