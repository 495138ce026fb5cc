//! Tree ensembles: TreeEnsemble, and the older TreeEnsembleRegressor and TreeEnsembleClassifier.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use super::call::Call;
use super::classical::{Transform, class_labels, label_of_best};
use super::constant::doubles;
use super::tree_nodes::{self, Condition, Stored};
use crate::graph::{Binary, Forest, Value};
use crate::import::tensor::to_shape;
use crate::import::{Builder, Tensor, Type};

/// The modes of a split, in the order of their codes.
const MODES: [&str; 7] = [
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
    "BRANCH_MEMBER",
];
const MEMBER: usize = 6;

fn condition(mode: usize, value: f64) -> Result<Condition> {
    Ok(match mode {
        0 => Condition::AtMost(value),
        1 => Condition::Below(value),
        2 => Condition::AtLeast(value),
        3 => Condition::Above(value),
        4 => Condition::Among(vec![value]),
        5 => Condition::Unequal(value),
        _ => bail!("a node has an unknown mode"),
    })
}

/// The nodes of all trees, and where each tree starts.
struct Ensemble {
    nodes: Vec<Stored>,
    roots: Vec<usize>,
}

/// Lists of integers that have an element for each of `count` things.
fn lists<'a, const N: usize>(
    call: &Call<'a>,
    names: [&str; N],
    count: usize,
) -> Result<[&'a [i64]; N]> {
    let mut lists = [&[][..]; N];
    for (list, name) in lists.iter_mut().zip(names) {
        *list = call.ints(name)?.unwrap_or_default();
        ensure!(list.len() == count, "it has {} {name}, not {count}", list.len());
    }
    Ok(lists)
}

/// Whether each of `count` nodes sends a missing value to its true branch.
fn missing_is_true(call: &Call, count: usize) -> Result<Vec<bool>> {
    const NAME: &str = "nodes_missing_value_tracks_true";
    match call.ints(NAME)? {
        None | Some([]) => Ok(vec![false; count]),
        Some(_) => Ok(lists(call, [NAME], count)?[0].iter().map(|&flag| flag != 0).collect()),
    }
}

/// The numbers of an attribute of the older operators, which has a second form for doubles.
fn numbers(b: &mut Builder, call: &Call, name: &str) -> Result<Vec<f64>> {
    let floats = call.floats(name)?.unwrap_or_default();
    match call.tensor(&format!("{name}_as_tensor"))? {
        Some(tensor) if floats.is_empty() => doubles(b, tensor, call.folder),
        _ => Ok(floats.iter().map(|&x| x.into()).collect()),
    }
}

fn column(id: i64) -> Result<usize> {
    u32::try_from(id)
        .map(|id| id as usize)
        .ok()
        .with_context(|| format!("a leaf is for the target {id}"))
}

impl Ensemble {
    /// From the older operators. The attributes of their leaves start with `prefix`.
    fn from_ids(b: &mut Builder, call: &Call, prefix: &str) -> Result<Self> {
        call.ignore("nodes_hitrates");
        call.ignore("nodes_hitrates_as_tensor");
        let (modes, values) =
            (call.strings("nodes_modes")?.unwrap_or_default(), numbers(b, call, "nodes_values")?);
        ensure!(
            values.len() == modes.len(),
            "it has {} nodes_values, not {}",
            values.len(),
            modes.len()
        );
        let names = [
            "nodes_treeids",
            "nodes_nodeids",
            "nodes_featureids",
            "nodes_truenodeids",
            "nodes_falsenodeids",
        ];
        let [trees, ids, features, if_true, if_false] = lists(call, names, modes.len())?;
        let missing = missing_is_true(call, modes.len())?;
        let places: HashMap<(i64, i64), usize> =
            (0..modes.len()).map(|at| ((trees[at], ids[at]), at)).collect();
        ensure!(places.len() == modes.len(), "two nodes of a tree have the same id");
        let place = |tree: i64, id: i64| {
            places
                .get(&(tree, id))
                .copied()
                .with_context(|| format!("tree {tree} has no node {id}"))
        };

        let mut nodes = Vec::new();
        for (at, mode) in modes.iter().enumerate() {
            nodes.push(if mode == b"LEAF" {
                Stored::Leaf(Vec::new())
            } else {
                let mode =
                    MODES.iter().position(|name| name.as_bytes() == mode).unwrap_or(MODES.len());
                Stored::Split {
                    feature: features[at],
                    condition: condition(mode, values[at])?,
                    missing_is_true: missing[at],
                    branches: [place(trees[at], if_true[at])?, place(trees[at], if_false[at])?],
                }
            });
        }
        let weights = numbers(b, call, &format!("{prefix}_weights"))?;
        let names = ["treeids", "nodeids", "ids"].map(|name| format!("{prefix}_{name}"));
        let [leaf_trees, leaf_ids, targets] =
            lists(call, names.each_ref().map(String::as_str), weights.len())?;
        for (at, weight) in weights.into_iter().enumerate() {
            // Some converters give weights to splits too, where they have no effect.
            if let Stored::Leaf(values) = &mut nodes[place(leaf_trees[at], leaf_ids[at])?] {
                values.push((column(targets[at])?, weight as f32));
            }
        }
        let mut seen = HashSet::new();
        Ok(Self { nodes, roots: (0..trees.len()).filter(|&at| seen.insert(trees[at])).collect() })
    }

    /// From TreeEnsemble, which lists its splits and its leaves apart.
    fn from_indices(b: &mut Builder, call: &Call) -> Result<Self> {
        call.ignore("nodes_hitrates");
        let mut tensor =
            |name| call.tensor(name)?.map_or(Ok(Vec::new()), |it| doubles(b, it, call.folder));
        let (modes, values) = (tensor("nodes_modes")?, tensor("nodes_splits")?);
        let (members, weights) = (tensor("membership_values")?, tensor("leaf_weights")?);
        ensure!(
            values.len() == modes.len(),
            "it has {} nodes_splits, not {}",
            values.len(),
            modes.len()
        );
        let names = [
            "nodes_featureids",
            "nodes_truenodeids",
            "nodes_trueleafs",
            "nodes_falsenodeids",
            "nodes_falseleafs",
        ];
        let [features, if_true, true_is_leaf, if_false, false_is_leaf] =
            lists(call, names, modes.len())?;
        let missing = missing_is_true(call, modes.len())?;
        // The leaves follow the splits.
        let place = |index: i64, is_leaf: i64| {
            let (first, count) =
                if is_leaf == 0 { (0, modes.len()) } else { (modes.len(), weights.len()) };
            usize::try_from(index)
                .ok()
                .filter(|&index| index < count)
                .map(|index| first + index)
                .with_context(|| format!("it has no node {index}"))
        };

        let (mut nodes, mut sets) = (Vec::new(), members.split(|member| member.is_nan()));
        for at in 0..modes.len() {
            let condition = match modes[at] as usize {
                MEMBER => Condition::Among(
                    sets.next().context("it has too few membership_values")?.to_vec(),
                ),
                mode => condition(mode, values[at])?,
            };
            let branches =
                [place(if_true[at], true_is_leaf[at])?, place(if_false[at], false_is_leaf[at])?];
            nodes.push(Stored::Split {
                feature: features[at],
                condition,
                missing_is_true: missing[at],
                branches,
            });
        }
        for (&target, &weight) in
            lists(call, ["leaf_targetids"], weights.len())?[0].iter().zip(&weights)
        {
            nodes.push(Stored::Leaf(vec![(column(target)?, weight as f32)]));
        }
        let roots = call.ints("tree_roots")?.unwrap_or_default().iter().map(|&root| place(root, 0));
        Ok(Self { nodes, roots: roots.collect::<Result<_>>()? })
    }

    fn leaf_values(&mut self) -> impl Iterator<Item = &mut (usize, f32)> {
        self.nodes.iter_mut().flat_map(|node| match node {
            Stored::Leaf(values) => &mut values[..],
            Stored::Split { .. } => &mut [],
        })
    }

    /// `base` plus the sum of the trees, or their mean, for each row of the node's input.
    fn scores(
        mut self,
        b: &mut Builder,
        call: &Call,
        base: Vec<f32>,
        is_mean: bool,
    ) -> Result<Value> {
        let x = call.input(0)?;
        ensure!(
            matches!(x.rank(), 1 | 2) && x.elements() > 0,
            "its input has the shape {:?}, not rows",
            x.shape
        );
        // Doubles stay as they are, so that the user is told of their rounding.
        let x = if x.ty == Type::F64 { x.clone() } else { b.cast(x, Type::F32)? };
        let features = x.shape[x.rank() - 1];
        let rows = b.reshape(&x, &[x.elements() / features, features])?;
        if is_mean {
            let count = self.roots.len() as f32;
            self.leaf_values().for_each(|(_, value)| *value /= count);
        }
        let trees = self
            .roots
            .iter()
            .map(|&root| tree_nodes::tree(b, &self.nodes, root, x.ty == Type::F64))
            .collect::<Result<_>>()?;
        let rows = b.value(&rows)?;
        b.graph.forest(rows, Forest { trees, base })
    }
}

fn target_count(call: &Call) -> Result<usize> {
    Ok(to_shape(&[call.int("n_targets")?.unwrap_or(1)])?[0])
}

fn base_values(b: &mut Builder, call: &Call, count: usize) -> Result<Vec<f32>> {
    let base: Vec<f32> = numbers(b, call, "base_values")?.into_iter().map(|x| x as f32).collect();
    ensure!(
        base.is_empty() || base.len() == count,
        "it has {} base_values, not {count}",
        base.len()
    );
    Ok(if base.is_empty() { vec![0.0; count] } else { base })
}

pub(super) fn ensemble(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let is_mean = match call.int("aggregate_function")?.unwrap_or(1) {
        0 => true,
        1 => false,
        other => bail!("aggregate_function = {other} is not supported"),
    };
    let transform = match call.int("post_transform")?.unwrap_or(0) {
        0 => Transform::None,
        1 => Transform::Softmax,
        2 => Transform::Logistic,
        other => bail!("post_transform = {other} is not supported"),
    };
    let scores = Ensemble::from_indices(b, call)?.scores(
        b,
        call,
        vec![0.0; target_count(call)?],
        is_mean,
    )?;
    let scores = transform.apply(b, scores)?;
    b.tensor(call.input(0)?.ty, scores)
}

pub(super) fn regressor(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let is_mean = call.choice("aggregate_function", &[("SUM", false), ("AVERAGE", true)])?;
    let base = base_values(b, call, target_count(call)?)?;
    let scores = Ensemble::from_ids(b, call, "target")?.scores(b, call, base, is_mean)?;
    let scores = Transform::of(call)?.apply(b, scores)?;
    b.tensor(Type::F32, scores)
}

pub(super) fn classifier(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let (labels, transform) = (class_labels(b, call, "classlabels_int64s")?, Transform::of(call)?);
    let mut ensemble = Ensemble::from_ids(b, call, "class")?;
    let classes: HashSet<usize> = ensemble.leaf_values().map(|&mut (class, _)| class).collect();
    let scores = if labels.elements() == 2 && classes.len() == 1 {
        // The trees of a binary classifier score only the second class, under either index. The
        // score is its probability if nothing is negative or transformed, and else its margin.
        ensemble.leaf_values().for_each(|(class, _)| *class = 0);
        let is_probability =
            transform == Transform::None && ensemble.leaf_values().all(|(_, value)| *value >= 0.0);
        let base = numbers(b, call, "base_values")?.last().map_or(0.0, |&base| base as f32);
        let second = ensemble.scores(b, call, vec![base], false)?;
        let first = b.number_with(Binary::Sub, is_probability.into(), second)?;
        b.graph.concat(&[first, second], 1)?
    } else {
        let base = base_values(b, call, labels.elements())?;
        ensemble.scores(b, call, base, false)?
    };
    let (label, scores) = (label_of_best(b, scores, &labels)?, transform.apply(b, scores)?);
    Ok(vec![label, b.tensor(Type::F32, scores)?])
}
