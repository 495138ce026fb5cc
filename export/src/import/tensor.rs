//! The values of a file, which have what a graph's lack: element types, exact integers and empty shapes.

use std::fmt;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use rlopt::ElementType;
use rlopt::format::MAX_RANK;

use super::quantiles::Comparison;
use crate::graph::{Value, element_count};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    /// Each element is an index into the strings of the whole network.
    String,
}

impl Type {
    /// The type that the caller sees in an input or an output.
    pub fn of_port(self) -> Result<ElementType> {
        Ok(match self {
            Self::F32 => ElementType::F32,
            Self::F64 => ElementType::F64,
            Self::I32 => ElementType::I32,
            Self::I64 | Self::String => ElementType::I64,
            Self::I8 => ElementType::I8,
            Self::U8 | Self::Bool => ElementType::U8,
            _ => {
                bail!("an input or output cannot be {self}: use f32, f64, i32, i64, i8, u8 or bool")
            }
        })
    }

    /// The bytes of one element.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::String => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether small numbers can overflow it, which arithmetic in `f32` would not imitate.
    pub fn wraps(self) -> bool {
        !self.is_float() && !matches!(self, Self::I32 | Self::I64)
    }

    /// An integer converted to this integer type.
    pub fn wrap(self, x: i64) -> Result<i64> {
        Ok(match self {
            Self::Bool => (x != 0).into(),
            Self::I8 => (x as i8).into(),
            Self::I16 => (x as i16).into(),
            Self::I32 => (x as i32).into(),
            Self::U8 => (x as u8).into(),
            Self::U16 => (x as u16).into(),
            Self::U32 => (x as u32).into(),
            Self::U64 if x < 0 => bail!("{} is too large", x as u64),
            _ => x,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone)]
pub(crate) enum Data {
    Node(Value),
    /// Every integer or boolean constant, and an empty tensor of any type.
    Exact(Rc<[i64]>),
}

#[derive(Clone)]
pub(crate) struct Tensor {
    pub ty: Type,
    /// Has passed [`count`].
    pub shape: Vec<usize>,
    pub data: Data,
    /// Whether the elements are known to be integers, whatever the type.
    pub whole: bool,
    /// Set if the elements say which boundaries a value has reached.
    pub comparison: Option<Comparison>,
    /// Set for constant weights that were integers.
    pub scales: Option<Scales>,
    /// Set if the elements come unchanged from this input, whose type `f32` cannot stand for.
    pub input: Option<usize>,
}

/// The steps between quantized weights: one for all, or one for each position along an axis.
#[derive(Clone)]
pub(crate) struct Scales {
    pub values: Rc<[f32]>,
    pub axis: usize,
}

impl Tensor {
    pub fn new(ty: Type, shape: &[usize], data: Data) -> Self {
        let whole = !ty.is_float() || matches!(data, Data::Exact(_));
        Self { ty, shape: shape.to_vec(), data, whole, comparison: None, scales: None, input: None }
    }

    /// The scale of each position along `axis`, if these are weights that were quantized that way.
    pub fn scales_along(&self, axis: usize) -> Option<Vec<f32>> {
        let Scales { values, axis: own } = self.scales.as_ref()?;
        let fits = values.len() == 1 || *own == axis;
        fits.then(|| values.iter().copied().cycle().take(self.shape[axis]).collect())
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn exact(&self) -> Option<&[i64]> {
        match &self.data {
            Data::Exact(values) => Some(values),
            Data::Node(_) => None,
        }
    }

    /// The value of the condition of a loop or a branch.
    pub fn condition(&self) -> Result<bool> {
        match self.exact() {
            Some(&[value]) => Ok(value != 0),
            _ => bail!("its condition must be one value that does not depend on those of an input"),
        }
    }

    /// An axis, which may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        position(axis, self.rank())
            .with_context(|| format!("the shape {:?} has no axis {axis}", self.shape))
    }
}

/// The one type of all the tensors.
pub(crate) fn common_type(tensors: &[&Tensor]) -> Result<Type> {
    let ty = tensors.first().context("it has no inputs")?.ty;
    match tensors.iter().find(|tensor| tensor.ty != ty) {
        Some(other) => bail!("it mixes the types {ty} and {}", other.ty),
        None => Ok(ty),
    }
}

/// An index below `size`; a negative one counts from the end.
pub(crate) fn position(index: i64, size: usize) -> Option<usize> {
    let index = if index < 0 { index + size as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < size)
}

/// Distinct axes below `rank`, in the given order.
pub(crate) fn distinct_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &given in axes {
        let axis = position(given, rank);
        let axis = axis.with_context(|| format!("{rank} dimensions have no axis {given}"))?;
        ensure!(!found.contains(&axis), "axis {given} is given twice");
        found.push(axis);
    }
    Ok(found)
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= 2 * MAX_RANK, "a value has more than {} dimensions", 2 * MAX_RANK);
    Ok(())
}

/// The number of elements in a shape, which may be none. The limit holds for the other dimensions
/// even then, so that no product of some of them overflows.
pub(crate) fn count(shape: &[usize]) -> Result<usize> {
    let filled = element_count(&shape.iter().map(|&size| size.max(1)).collect::<Vec<_>>())?;
    Ok(if shape.contains(&0) { 0 } else { filled })
}

/// A shape from a file.
pub(crate) fn to_shape(sizes: &[i64]) -> Result<Vec<usize>> {
    check_rank(sizes.len())?;
    let shape: Option<Vec<usize>> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    let shape = shape.with_context(|| format!("the shape {sizes:?} has a negative size"))?;
    count(&shape)?;
    Ok(shape)
}
