//! WHILE, whose condition must not depend on the values of an input. It is unrolled.

use anyhow::{Context, Result, bail, ensure};

use super::call::Call;
use super::schema::Network;
use super::{Parts, Reader, needed_operators};
use crate::import::pruning::Names;
use crate::import::{Builder, MAX_ITERATIONS, MAX_NESTING, Tensor};

/// What an operator costs in the importer's work each time that it is translated.
const OPERATOR_COST: usize = 256;

fn cost(network: &Network) -> usize {
    let size: usize =
        network.operators.iter().map(|it| 1 + it.inputs.len() + it.outputs.len()).sum();
    OPERATOR_COST * (1 + size + network.inputs.len() + network.outputs.len())
}

pub(super) fn unroll(reader: &mut Reader, call: &Call) -> Result<Vec<Tensor>> {
    ensure!(reader.nesting < MAX_NESTING, "more than {MAX_NESTING} loops are nested");
    let subgraph = |field| reader.network.sibling(call.int(field)?.try_into()?);
    let (condition, body) = (subgraph(0)?, subgraph(1)?);
    reader.builder.spend(cost(&body))?;
    let [mut condition, mut body] =
        [&condition, &body].map(|network| Reader::new(network, reader.nesting + 1));
    let mut carried: Vec<Tensor> = call.all_inputs()?.into_iter().cloned().collect();
    for _ in 0..=MAX_ITERATIONS {
        let goes_on = condition.call(&mut reader.builder, &carried).context("its condition")?;
        if !goes_on.first().context("its condition has no output")?.condition()? {
            return Ok(carried);
        }
        carried = body.call(&mut reader.builder, &carried).context("its body")?;
    }
    bail!("it has more than {MAX_ITERATIONS} iterations")
}

impl Reader<'_> {
    /// The results of this reader's subgraph, which are built with `builder`.
    fn call(&mut self, builder: &mut Builder, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        std::mem::swap(&mut self.builder, builder);
        let results = self.results(self.network, arguments);
        std::mem::swap(&mut self.builder, builder);
        results
    }

    fn results(&mut self, network: &Network, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        ensure!(
            arguments.len() == network.inputs.len(),
            "it has {} inputs, not {}",
            network.inputs.len(),
            arguments.len()
        );
        self.builder.spend(cost(network))?;
        // Only the constants are kept from the last iteration.
        for output in network.operators.iter().flat_map(|operator| &operator.outputs) {
            self.tensors.remove(output);
        }
        self.tensors.extend(network.inputs.iter().copied().zip(arguments.iter().cloned()));
        let parts = Parts(network, &[]);
        for index in needed_operators(&parts, &network.outputs)? {
            self.operator(&network.operators[index]).with_context(|| parts.node(index))?;
        }
        ensure!(self.variables == 0, "variables in a loop are not supported");
        network.outputs.iter().map(|&output| self.find(output)).collect()
    }
}
