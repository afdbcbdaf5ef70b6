//! The safetensors container: named tensors, one JSON document and a checksum.
//!
//! Every length that the reader returns is backed by data in the file, so a small file cannot
//! request a large allocation.

use std::fmt::Display;
use std::rc::Rc;

use ndarray::{Array, ArrayView, Dimension, IntoDimension};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result, ensure};

const FORMAT_VERSION: u64 = 3;
/// safetensors orders metadata keys arbitrarily, so a single key makes the bytes deterministic.
const DOCUMENT_KEY: &str = "probsvm";
/// The CRC-32 of all preceding bytes. As the only `U8` tensor, it is written last.
const CHECKSUM_KEY: &str = "crc32";
/// A wildcard in an expected shape.
pub(super) const ANY_LENGTH: usize = usize::MAX;

pub(super) fn invalid_file(cause: impl Display) -> Error {
    Error::ModelFile(format!("{cause}; restore the file, or save the model again"))
}

/// Rejects the file unless `condition`, an invariant of its entry `name`, holds.
pub(super) fn check_consistent(name: &str, condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(invalid_file(format_args!("{name} is inconsistent"))) }
}

/// A tensor element type.
pub(super) trait Element: Copy {
    const DTYPE: Dtype;
    fn pack(values: impl Iterator<Item = Self>) -> Vec<u8>;
    fn unpack(bytes: &[u8]) -> Option<Vec<Self>>;
    fn is_valid(self) -> bool;
}

macro_rules! impl_elements {
    ($($type:ty as $stored:ty, $dtype:ident, $valid:expr;)*) => {$(
        impl Element for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            fn pack(values: impl Iterator<Item = Self>) -> Vec<u8> {
                values.flat_map(|value| (value as $stored).to_le_bytes()).collect()
            }
            fn unpack(bytes: &[u8]) -> Option<Vec<Self>> {
                let stored = bytes.as_chunks().0.iter().map(|raw| <$stored>::from_le_bytes(*raw));
                stored.map(|value| value.try_into().ok()).collect()
            }
            fn is_valid(self) -> bool {
                $valid(self)
            }
        }
    )*};
}
impl_elements! {
    f32 as f32, F32, f32::is_finite;
    f64 as f64, F64, f64::is_finite;
    i8 as i8, I8, |_| true;
    u16 as u16, U16, |_| true;
    u32 as u32, U32, |_| true;
    u64 as u64, U64, |_| true;
    usize as u64, U64, |_| true;
}

#[derive(Default)]
pub(super) struct Writer {
    document: Map<String, Value>,
    tensors: Vec<(String, Dtype, Vec<usize>, Vec<u8>)>,
}

impl Writer {
    /// JSON has no infinity, so floats that may be infinite go in tensors.
    pub fn write_value(&mut self, name: &str, value: impl Serialize) {
        self.document.insert(name.into(), serde_json::json!(value));
    }

    /// `values` are in row-major order.
    pub fn write_tensor<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        values: impl IntoIterator<Item = T>,
    ) {
        self.tensors.push((name.into(), T::DTYPE, shape.into(), T::pack(values.into_iter())));
    }

    pub fn write_vector<T: Element>(&mut self, name: &str, values: &[T]) {
        self.write_tensor(name, &[values.len()], values.iter().copied());
    }

    /// Writes non-negative integers in the narrowest type that holds them all.
    pub fn write_integers(&mut self, name: &str, values: &[usize]) {
        let (shape, iter) = (&[values.len()], values.iter());
        match iter.clone().max().map_or(0, |&max| max) {
            0..0x80 => self.write_tensor(name, shape, iter.map(|&value| value as i8)),
            0x80..0x1_0000 => self.write_tensor(name, shape, iter.map(|&value| value as u16)),
            _ => self.write_vector(name, values),
        }
    }

    pub fn write_array<T: Element, D: Dimension>(&mut self, name: &str, array: ArrayView<T, D>) {
        self.write_tensor(name, array.shape(), array.iter().copied());
    }

    /// Nests `sections`: their documents form the list `name`, and their tensors get a prefix.
    pub fn write_sections(&mut self, name: &str, sections: impl Iterator<Item = Self>) {
        let mut documents = Vec::new();
        for (index, Self { document, mut tensors }) in sections.enumerate() {
            tensors.iter_mut().for_each(|tensor| tensor.0 = format!("{name}.{index}.{}", tensor.0));
            self.tensors.append(&mut tensors);
            documents.push(document);
        }
        self.write_value(name, documents);
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        let to_error = |cause| Error::Data(format!("the model cannot be saved: {cause}"));
        self.write_value("format", FORMAT_VERSION);
        self.tensors.push((CHECKSUM_KEY.into(), Dtype::U8, vec![4], vec![0; 4]));
        let views = self.tensors.iter().map(|(name, dtype, shape, data)| {
            TensorView::new(*dtype, shape.clone(), data).map(|view| (name, view)).map_err(to_error)
        });
        let metadata = [(DOCUMENT_KEY.into(), Value::Object(self.document).to_string())].into();
        let mut bytes = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))
            .map_err(to_error)?;
        bytes.truncate(bytes.len() - 4);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }
}

pub(super) struct Reader<'a> {
    pub document: Value,
    tensors: Rc<SafeTensors<'a>>,
    /// Of the tensor names in a section.
    prefix: String,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let truncated =
            |cause| invalid_file(format_args!("it is truncated or is not safetensors ({cause})"));
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(truncated)?;
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(DOCUMENT_KEY));
        let document =
            serde_json::from_str(text.ok_or_else(|| invalid_file("probsvm did not write it"))?);
        let reader = Self {
            document: document.map_err(invalid_file)?,
            tensors: Rc::new(SafeTensors::deserialize(bytes).map_err(truncated)?),
            prefix: String::new(),
        };
        let format: u64 = reader.read_value("format")?;
        ensure!(
            format <= FORMAT_VERSION,
            ModelFile,
            "it has format {format}, and this version reads up to {FORMAT_VERSION}; upgrade probsvm"
        );
        match bytes.split_last_chunk() {
            Some((body, checksum)) if crc32fast::hash(body).to_le_bytes() == *checksum => {
                check_consistent("format", format > 0).map(|()| reader)
            }
            _ => Err(invalid_file("it is corrupt: its checksum does not match")),
        }
    }

    /// A missing value reads as null.
    pub fn read_value<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(&self.document[name])
            .map_err(|cause| invalid_file(format_args!("{name}: {cause}")))
    }

    /// The sections that [`Writer::write_sections`] wrote; none if `name` is missing.
    pub fn read_sections(&self, name: &str) -> Result<Vec<Self>> {
        let documents: Option<Vec<Map<String, Value>>> = self.read_value(name)?;
        let open = |(index, mut document): (usize, Map<String, Value>)| {
            document.insert("format".into(), self.document["format"].clone());
            Self {
                document: document.into(),
                tensors: self.tensors.clone(),
                prefix: format!("{}{name}.{index}.", self.prefix),
            }
        };
        Ok(documents.into_iter().flatten().enumerate().map(open).collect())
    }

    /// The number of sections that enclose this one.
    pub fn depth(&self) -> usize {
        self.prefix.matches('.').count() / 2
    }

    fn find_tensor(
        &self,
        name: &str,
    ) -> std::result::Result<TensorView<'a>, safetensors::SafeTensorError> {
        self.tensors.tensor(&format!("{}{name}", self.prefix))
    }

    pub fn has_tensor(&self, name: &str) -> bool {
        self.find_tensor(name).is_ok()
    }

    /// For metrics that are only reported, and may be NaN or infinite.
    pub fn read_non_finite_array<T: Element, D: Dimension>(
        &self,
        name: &str,
        expected: impl IntoDimension<Dim = D>,
    ) -> Result<Array<T, D>> {
        let tensor =
            self.find_tensor(name).map_err(|_| invalid_file(format_args!("{name} is missing")))?;
        let (expected, actual) = (expected.into_dimension(), tensor.shape());
        let matches_len = |(&actual, &expected_len): (&usize, &usize)| {
            expected_len == ANY_LENGTH || actual == expected_len
        };
        let is_expected = tensor.dtype() == T::DTYPE
            && actual.iter().zip(expected.as_array_view()).all(matches_len);
        let values = is_expected.then(|| T::unpack(tensor.data())).flatten();
        let array = values.and_then(|values| {
            Array::from_shape_vec(actual, values).and_then(Array::into_dimensionality).ok()
        });
        array.ok_or_else(|| {
            invalid_file(format_args!(
                "{name} has the wrong type or shape: {:?} {actual:?}",
                tensor.dtype()
            ))
        })
    }

    pub fn read_array<T: Element, D: Dimension>(
        &self,
        name: &str,
        expected: impl IntoDimension<Dim = D>,
    ) -> Result<Array<T, D>> {
        let array = self.read_non_finite_array::<T, D>(name, expected)?;
        let valid = array.iter().all(|value| value.is_valid());
        valid
            .then_some(array)
            .ok_or_else(|| invalid_file(format_args!("{name} holds NaN or infinity")))
    }

    pub fn read_vector<T: Element>(&self, name: &str, len: usize) -> Result<Vec<T>> {
        Ok(self.read_array(name, [len])?.into_raw_vec_and_offset().0)
    }

    /// Reads non-negative integers below `end`, stored in any integer type.
    pub fn read_integers(&self, name: &str, len: usize, end: usize) -> Result<Vec<usize>> {
        match self.find_tensor(name).map(|tensor| tensor.dtype()) {
            Ok(Dtype::I8) => self.read_widened::<i8>(name, len, end),
            Ok(Dtype::U16) => self.read_widened::<u16>(name, len, end),
            _ => self.read_indices(name, len, end),
        }
    }

    fn read_widened<T: Index>(&self, name: &str, len: usize, end: usize) -> Result<Vec<usize>> {
        Ok(self.read_indices::<T>(name, len, end)?.into_iter().map(T::as_).collect())
    }

    /// Reads indices below `end`.
    pub fn read_indices<T: Index>(&self, name: &str, len: usize, end: usize) -> Result<Vec<T>> {
        let indices: Vec<T> = self.read_vector(name, len)?;
        check_consistent(name, indices.iter().all(|index| index.as_() < end)).map(|()| indices)
    }

    /// Reads strictly ascending indices below `end`.
    pub fn read_sorted_indices<T: Index>(&self, name: &str, end: usize) -> Result<Vec<T>> {
        let indices: Vec<T> = self.read_indices(name, ANY_LENGTH, end)?;
        check_consistent(name, indices.is_sorted_by(|a, b| a.as_() < b.as_())).map(|()| indices)
    }
}

pub(super) trait Index: Element + num_traits::AsPrimitive<usize> {}
impl Index for i8 {}
impl Index for u16 {}
impl Index for u32 {}
impl Index for usize {}
