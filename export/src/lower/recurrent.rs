//! The weights of recurrent layers, in the kernel's order.

use anyhow::Result;
use rlopt::format::{Cell, GATE_BLOCK, Kind, Op, PANEL, SEQUENCES, flags};

use super::{Lowering, op};
use crate::graph::{Node, Recurrent};

impl Lowering<'_> {
    pub(super) fn recurrent(&mut self, node: &Node, layer: &Recurrent) -> Result<u32> {
        let (units, [first, second]) = (node.cols(), layer.cell.matrices());
        let weights =
            [matrix(layer, units, 0, first), matrix(layer, units, first, second)].concat();
        let batch = node.shape[0];
        let args = [
            self.address(node.args[0])?,
            self.address(node.args[1])?,
            self.file.constant(&weights)?,
            self.file
                .buffer(4 * layer.cell.work_size(units) * if batch == 1 { 1 } else { SEQUENCES })?,
        ];
        let limit = layer.cell_limit.unwrap_or(f32::INFINITY);
        let steps = Op {
            variant: layer.cell as u32,
            params: [-limit, limit],
            flags: if layer.reverse { flags::REVERSE } else { 0 },
            ..op(Kind::Recurrent, self.graph.node(node.args[0]).rows() / batch, units, batch)
        };
        self.emit(steps, &args, 4 * node.elements())
    }
}

/// The matrix of `gates` gates, from the `first` on.
fn matrix(layer: &Recurrent, units: usize, first: usize, gates: usize) -> Vec<f32> {
    let (padded, mut matrix) = (units.next_multiple_of(PANEL), Vec::new());
    for block in (0..Cell::matrix_width(gates, units)).step_by(GATE_BLOCK) {
        let outputs = (block..block + GATE_BLOCK).map(|column| {
            let (gate, unit) = (column / padded, column % padded);
            (gate < gates && unit < units).then_some((first + gate) * units + unit)
        });
        matrix.extend(outputs.clone().map(|output| output.map_or(0.0, |it| layer.state_bias[it])));
        for input in 0..units {
            let weight = |output: usize| layer.state_weights[output * units + input];
            matrix.extend(outputs.clone().map(|output| output.map_or(0.0, weight)));
        }
    }
    matrix
}
