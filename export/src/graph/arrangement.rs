//! The nodes that move elements and compute none.

use anyhow::{Context, Result, ensure};

use super::channels::stored_place;
use super::{
    Graph, Operation, Value, broadcast_indices, common_shape, element_count, is_run, strided,
};

impl Graph {
    /// The same elements in another shape.
    pub fn reshape(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        ensure!(
            element_count(shape)? == self.elements(x),
            "cannot reshape {:?} to {shape:?}",
            self.shape(x)
        );
        if self.shape(x) == shape {
            return Ok(x);
        }
        if let Some(inner) = self.stored_channels_last(x)
            && let [batch, channels, pixels @ ..] = shape
            && !pixels.is_empty()
            && self.shape(x)[..2] == [*batch, *channels]
        {
            let inner = self.reshape(inner, &[&[*batch], pixels, &[*channels]].concat())?;
            return self.channels_first(inner);
        }
        if let Some(inner) = self.stored_channels_last(x).filter(|&it| self.scaling(it).is_some()) {
            // The layer that follows should find the value quantized.
            let flatten = |graph: &mut Self, levels| {
                let levels = graph.channels_first(levels)?;
                graph.push(Operation::Reshape, &[levels], shape)
            };
            return self.move_elements(inner, flatten);
        }
        self.move_elements(x, |graph, x| {
            let node = graph.node(x);
            let x = if matches!(node.operation, Operation::Reshape) { node.args[0] } else { x };
            if graph.shape(x) == shape {
                Ok(x)
            } else {
                graph.push(Operation::Reshape, &[x], shape)
            }
        })
    }

    /// Joins values along an axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let mut shape = self.shape(*parts.first().context("nothing to concatenate")?).to_vec();
        ensure!(axis < shape.len(), "the shape {shape:?} has no axis {axis}");
        if let [only] = parts {
            return Ok(*only);
        }
        for &part in &parts[1..] {
            let other = self.shape(part);
            let fits = other.len() == shape.len()
                && (0..shape.len()).all(|i| i == axis || other[i] == shape[i]);
            ensure!(fits, "cannot concatenate {shape:?} and {other:?} on axis {axis}");
            shape[axis] += other[axis];
        }
        let inner: Option<Vec<Value>> =
            parts.iter().map(|&x| self.stored_channels_last(x)).collect();
        if let Some(inner) = inner {
            let axis = if axis == 1 { shape.len() - 1 } else { axis.saturating_sub(1) };
            return self.concat(&inner, axis).and_then(|y| self.channels_first(y));
        }
        self.push(Operation::Concat(axis), parts, &shape)
    }

    /// Picks elements of the flattened `x` by constant indices.
    pub fn select(&mut self, x: Value, indices: Vec<u32>, shape: &[usize]) -> Result<Value> {
        let available = self.elements(x);
        ensure!(
            indices.len() == element_count(shape)?,
            "{} indices do not fill the shape {shape:?}",
            indices.len()
        );
        ensure!(
            indices.iter().all(|&index| (index as usize) < available),
            "an index is out of range"
        );
        if indices.len() == available && is_run(&indices) {
            return self.reshape(x, shape);
        }
        if let Some(inner) = self.stored_channels_last(x) {
            let place = stored_place(self.shape(inner));
            return self.select(inner, indices.into_iter().map(place).collect(), shape);
        }
        // Two selections are one, unless the second is a run of elements and so costs nothing.
        let node = self.node(x);
        let source = if matches!(node.operation, Operation::Reshape) {
            self.node(node.args[0])
        } else {
            node
        };
        if let Operation::Select(first) = &source.operation {
            let (source, both) =
                (source.args[0], Vec::from_iter(indices.iter().map(|&it| first[it as usize])));
            if is_run(&both) || !is_run(&indices) {
                return self.select_from(source, both, shape);
            }
        }
        self.select_from(x, indices, shape)
    }

    fn select_from(&mut self, x: Value, indices: Vec<u32>, shape: &[usize]) -> Result<Value> {
        if indices.len() == self.elements(x) && is_run(&indices) {
            return self.reshape(x, shape);
        }
        self.push(Operation::Select(indices), &[x], shape)
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of `x`.
    pub fn transpose(&mut self, x: Value, order: &[usize]) -> Result<Value> {
        let from = self.shape(x);
        let is_order =
            order.len() == from.len() && (0..from.len()).all(|axis| order.contains(&axis));
        ensure!(is_order, "{order:?} is not an order of the axes of {from:?}");
        let shape: Vec<usize> = order.iter().map(|&axis| from[axis]).collect();
        let steps: Vec<usize> =
            order.iter().map(|&axis| from[axis + 1..].iter().product()).collect();
        self.select(x, strided(&shape, &steps), &shape)
    }

    /// Repeats `x` to fill a shape, as broadcasting does.
    pub fn expand(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        ensure!(
            common_shape(self.shape(x), shape)? == shape,
            "cannot broadcast {:?} to {shape:?}",
            self.shape(x)
        );
        self.select(x, broadcast_indices(self.shape(x), shape), shape)
    }

    /// Picks slices along the first axis of `table` by computed indices. A negative index counts
    /// from the end; one out of range takes the nearest slice.
    pub fn gather(&mut self, table: Value, indices: Value) -> Result<Value> {
        let slice = self.shape(table).get(1..).context("cannot gather from a scalar")?;
        let shape = [self.shape(indices), slice].concat();
        self.push(Operation::Gather, &[table, indices], &shape)
    }
}
