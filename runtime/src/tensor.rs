//! A model's inputs and outputs.

use core::ffi::CStr;

use crate::Error;
use crate::format::TensorRecord;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ElementType {
    /// `f32`
    F32 = 1,
    /// `f64`
    F64 = 2,
    /// `i32`
    I32 = 3,
    /// `i64`
    I64 = 4,
    /// `u8`, also for booleans.
    U8 = 5,
    /// `i8`
    I8 = 6,
}

impl ElementType {
    pub(crate) const fn from_code(code: u32) -> Option<Self> {
        Some(match code {
            1 => Self::F32,
            2 => Self::F64,
            3 => Self::I32,
            4 => Self::I64,
            5 => Self::U8,
            6 => Self::I8,
            _ => return None,
        })
    }

    /// The size of an element in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// The type's name in Rust.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::I8 => "i8",
        }
    }
}

/// A Rust type that a tensor can hold.
pub trait Element: bytemuck::Pod {
    /// The matching element type.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($rust:ty => $name:ident),*) => {
        $(impl Element for $rust {
            const TYPE: ElementType = ElementType::$name;
        })*
    };
}
elements!(f32 => F32, f64 => F64, i32 => I32, i64 => I64, u8 => U8, i8 => I8);

/// An input or output: a name, a type, a shape, and a place in the scratch memory.
///
/// Look a tensor up once, and keep it for as long as the model.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    name: &'a CStr,
    element_type: ElementType,
    shape: &'a [u32],
    offset: usize,
    elements: usize,
}

impl<'a> Tensor<'a> {
    /// Checks a record against the file and the scratch memory's size.
    pub(crate) fn decode(record: &'a TensorRecord, file: &'a [u8], scratch: usize) -> Option<Self> {
        let name = file.get(record.name as usize..)?.get(..=record.name_size as usize)?;
        let name = CStr::from_bytes_with_nul(name).ok()?;
        name.to_str().ok()?;
        let element_type = ElementType::from_code(record.element_type)?;
        let shape = record.shape.get(..record.rank as usize)?;
        let (offset, elements) = (record.offset as usize, record.elements as usize);
        let product = shape.iter().try_fold(1u32, |product, &size| product.checked_mul(size))?;
        let end = elements.checked_mul(element_type.size())?.checked_add(offset)?;
        let valid = elements > 0
            && product == record.elements
            && end <= scratch
            && offset.is_multiple_of(element_type.size());
        valid.then_some(Self { name, element_type, shape, offset, elements })
    }

    /// The name.
    pub fn name(&self) -> &'a str {
        self.name.to_str().unwrap_or_default()
    }

    /// The name, as a C string.
    pub fn c_name(&self) -> &'a CStr {
        self.name
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The dimensions. Elements are in row-major order.
    pub fn shape(&self) -> &'a [u32] {
        self.shape
    }

    /// The number of elements, at least one.
    pub fn elements(&self) -> usize {
        self.elements
    }

    /// Where the elements start in the scratch memory, in bytes.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The elements, to read.
    #[inline]
    pub fn view<'s, T: Element>(&self, scratch: &'s [u8]) -> Result<&'s [T], Error> {
        let bytes = scratch.get(self.range::<T>()?).ok_or(Error::ScratchTooSmall)?;
        bytemuck::try_cast_slice(bytes).map_err(|_| Error::Misaligned)
    }

    /// The elements, to write.
    #[inline]
    pub fn view_mut<'s, T: Element>(&self, scratch: &'s mut [u8]) -> Result<&'s mut [T], Error> {
        let bytes = scratch.get_mut(self.range::<T>()?).ok_or(Error::ScratchTooSmall)?;
        bytemuck::try_cast_slice_mut(bytes).map_err(|_| Error::Misaligned)
    }

    #[inline]
    fn range<T: Element>(&self) -> Result<core::ops::Range<usize>, Error> {
        if T::TYPE != self.element_type {
            return Err(Error::WrongType);
        }
        Ok(self.offset..self.offset + self.elements * size_of::<T>())
    }
}
