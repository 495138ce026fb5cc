//! Finds the nodes that the outputs need, and judges only those.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::hash::Hash;

use anyhow::{Result, bail};

/// The most operators, and the most outputs, that a refusal lists.
const MAX_LISTED: usize = 40;

/// A node of a file, whose tensors have keys of the type `K`.
pub(crate) struct Step<K> {
    pub inputs: Vec<K>,
    pub outputs: Vec<K>,
    /// Its operator, if that is not supported.
    pub unsupported: Option<String>,
}

/// How a file names its parts in messages.
pub(crate) trait Names<K> {
    fn node(&self, index: usize) -> String;
    /// What `--outputs` takes for a tensor.
    fn tensor(&self, key: K) -> String;
}

/// The indices of the steps that the `outputs` need. Steps come after those that they use.
///
/// If any of them is not supported, the error lists them all, and what is left without them.
pub(crate) fn needed_steps<K: Copy + Eq + Hash>(
    steps: &[Step<K>],
    [inputs, outputs]: [&[K]; 2],
    names: &impl Names<K>,
) -> Result<Vec<usize>> {
    let (mut wanted, mut needed) =
        (HashSet::<K>::from_iter(outputs.iter().copied()), vec![false; steps.len()]);
    for (step, needed) in steps.iter().zip(&mut needed).rev() {
        *needed = step.outputs.iter().any(|output| wanted.contains(output));
        if *needed {
            wanted.extend(&step.inputs);
        }
    }

    // For each operator, its first node and the number of its nodes.
    let mut refused: HashMap<&str, (usize, usize)> = HashMap::new();
    // The tensors that need such a node, those that depend on an input without one, and those of the
    // latter that go into the former.
    let (mut blocked, mut computed, mut last_computed) =
        (HashSet::new(), HashSet::new(), Vec::new());
    let inputs = HashSet::<&K>::from_iter(inputs);
    let needed: Vec<usize> = (0..steps.len()).filter(|&index| needed[index]).collect();
    for &index in &needed {
        let step = &steps[index];
        if let Some(operator) = &step.unsupported {
            refused.entry(operator).or_insert((index, 0)).1 += 1;
        }
        if step.unsupported.is_some() || step.inputs.iter().any(|input| blocked.contains(input)) {
            blocked.extend(step.outputs.iter().copied());
            last_computed.extend(step.inputs.iter().filter(|input| computed.contains(*input)));
        } else if step.inputs.iter().any(|input| inputs.contains(input) || computed.contains(input))
        {
            computed.extend(step.outputs.iter().copied());
        }
    }
    if refused.is_empty() {
        return Ok(needed);
    }

    let mut refused = Vec::from_iter(refused.into_values());
    refused.sort_unstable();
    let mut message = match refused.len() {
        1 => "an operator is not supported:".to_owned(),
        count => format!("{count} operators are not supported:"),
    };
    for &(index, count) in refused.iter().take(MAX_LISTED) {
        write!(message, "\n  {}", names.node(index))?;
        if count > 1 {
            write!(message, ", and {} more like it", count - 1)?;
        }
    }
    let list = |keys: Vec<K>| {
        let names: Vec<String> = keys
            .into_iter()
            .take(MAX_LISTED)
            .map(|key| names.tensor(key).escape_debug().to_string())
            .collect();
        names.join(",")
    };
    let left: Vec<K> = outputs.iter().copied().filter(|output| !blocked.contains(output)).collect();
    if !left.is_empty() {
        write!(message, "\nThese outputs do not need them: --outputs {}", list(left))?;
    }
    last_computed.retain(|tensor| computed.remove(tensor));
    if !last_computed.is_empty() {
        write!(
            message,
            "\n--outputs also takes what is computed before them: {}",
            list(last_computed)
        )?;
    }
    bail!(message)
}
