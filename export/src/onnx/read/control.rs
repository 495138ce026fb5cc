//! Loop and If, whose conditions must not depend on the values of an input. A loop is unrolled.

use anyhow::{Context, Result, bail, ensure};

use super::call::Call;
use super::{Reader, needed_nodes};
use crate::import::pruning::Names;
use crate::import::{MAX_ITERATIONS, Tensor, Type};
use crate::onnx::proto;

/// What a node costs in the importer's work each time that it is translated.
const NODE_COST: usize = 256;

pub(super) fn is_control(operator: &str) -> bool {
    matches!(operator, "Loop" | "If")
}

/// A node's inputs, with every name that the graphs in its attributes use.
pub(super) fn arguments(node: &proto::Node) -> Vec<&str> {
    let mut names: Vec<&str> = super::names(&node.input).collect();
    for graph in node.attribute.iter().filter_map(|attribute| attribute.g.as_deref()) {
        names.extend(graph.node.iter().flat_map(arguments));
        names.extend(graph.output.iter().map(|port| &*port.name));
    }
    names
}

impl<'a> Reader<'a> {
    pub(super) fn control(&mut self, call: &Call<'a>) -> Result<Vec<Tensor>> {
        if call.operator() == "Loop" {
            return self.unroll(call);
        }
        let (then, otherwise) = (call.graph("then_branch")?, call.graph("else_branch")?);
        let branch = if call.input(0)?.condition()? { then } else { otherwise };
        self.subgraph(branch, Vec::new())
    }

    fn unroll(&mut self, call: &Call<'a>) -> Result<Vec<Tensor>> {
        let body = call.graph("body")?;
        let limit = match call.optional(0).map(Tensor::exact) {
            None => i64::MAX,
            Some(Some(&[limit])) => limit,
            Some(_) => bail!("its trip count must be a constant"),
        };
        let mut condition =
            call.optional(1).cloned().map_or_else(|| self.builder.number(Type::Bool, 1.0), Ok)?;
        let mut carried = (2..call.node.input.len())
            .map(|index| call.input(index).cloned())
            .collect::<Result<Vec<_>>>()?;
        let collected = body
            .output
            .len()
            .checked_sub(1 + carried.len())
            .context("its body has too few outputs")?;
        let mut sequences = vec![Vec::new(); collected];
        for iteration in 0..limit {
            // Without a first condition, the body's own does not count.
            if call.optional(1).is_some() && !condition.condition()? {
                break;
            }
            ensure!(
                iteration < MAX_ITERATIONS as i64,
                "it has more than {MAX_ITERATIONS} iterations"
            );
            let counter = self.builder.exact(Type::I64, &[], [iteration])?;
            let mut results = self.subgraph(
                body,
                [counter, condition].into_iter().chain(carried.clone()).collect(),
            )?;
            for (sequence, element) in
                sequences.iter_mut().zip(results.split_off(1 + carried.len()))
            {
                sequence.push(self.builder.insert_axis(&element, 0)?);
            }
            (condition, carried) = (results.remove(0), results);
        }
        for sequence in sequences {
            ensure!(!sequence.is_empty(), "it has no iterations");
            carried.push(self.builder.concat(&Vec::from_iter(&sequence), 0)?);
        }
        Ok(carried)
    }

    /// The results of a graph in an attribute. It sees the tensors around it, and leaves none behind.
    fn subgraph(&mut self, graph: &'a proto::Graph, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        ensure!(
            arguments.len() == graph.input.len(),
            "its graph has {} inputs, not {}",
            graph.input.len(),
            arguments.len()
        );
        let results: Vec<&str> = graph.output.iter().map(|port| &*port.name).collect();
        let size = 1 + graph
            .node
            .iter()
            .map(|node| 1 + self::arguments(node).len() + node.output.len())
            .sum::<usize>();
        self.builder.spend(
            NODE_COST * (size + arguments.len() + results.len() + graph.initializer.len()),
        )?;
        let needed = needed_nodes(graph, &results)?;
        for stored in &graph.initializer {
            let is_new = self.initializers.insert(&stored.name, stored).is_none();
            ensure!(
                is_new && !self.tensors.contains_key(&*stored.name),
                "{:?} is defined twice",
                stored.name
            );
        }
        for (port, argument) in graph.input.iter().zip(arguments) {
            self.define(&port.name, argument)?;
        }
        for &index in &needed {
            self.node(&graph.node[index]).with_context(|| graph.node(index))?;
        }
        let results = results.into_iter().map(|name| self.find(name)).collect();
        let own = needed
            .iter()
            .flat_map(|&index| &graph.node[index].output)
            .chain(graph.input.iter().map(|port| &port.name));
        for name in own.chain(graph.initializer.iter().map(|stored| &stored.name)) {
            self.tensors.remove(&**name);
            self.initializers.remove(&**name);
        }
        results
    }
}
