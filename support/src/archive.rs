//! The file format of a training run: named arrays and one JSON document.
//!
//! An archive is a safetensors file. Its metadata holds the document and the format's version.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files;

/// Arrays of numbers, by name.
pub type Arrays = BTreeMap<String, Vec<f32>>;

const VERSION: &str = "1";
const VERSION_KEY: &str = "rlopt_run_version";
const DOCUMENT_KEY: &str = "rlopt";

/// One of the arrays, which must be there.
pub fn array<'a>(arrays: &'a Arrays, name: &str) -> Result<&'a [f32]> {
    Ok(arrays.get(name).with_context(|| format!("the array {name} is missing"))?)
}

/// Writes an archive atomically.
pub fn write(path: &Path, document: &impl Serialize, arrays: &Arrays) -> Result<()> {
    let mut tensors = Vec::new();
    for (name, values) in arrays {
        tensors.push((
            name,
            TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))?,
        ));
    }
    let metadata = [
        (VERSION_KEY.into(), VERSION.into()),
        (DOCUMENT_KEY.into(), serde_json::to_string(document)?),
    ];
    files::write(path, &safetensors::serialize(tensors, Some(HashMap::from(metadata)))?)
}

/// Reads an archive, and refuses one that has a number that is not finite.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<(T, Arrays)> {
    parse(&files::read(path)?).with_context(|| format!("cannot open {}", path.display()))
}

/// Reads an archive from its bytes.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Arrays)> {
    let (_, header) = SafeTensors::read_metadata(bytes).context("it is damaged")?;
    let entry = |key| {
        header
            .metadata()
            .as_ref()
            .and_then(|all| all.get(key))
            .context("it is not part of an rlopt run")
    };
    let version = entry(VERSION_KEY)?;
    ensure!(version == VERSION, "run version {version} needs a newer rlopt");
    let document = serde_json::from_str(entry(DOCUMENT_KEY)?).context("it is damaged")?;

    let mut arrays = Arrays::new();
    for (name, tensor) in SafeTensors::deserialize(bytes)?.tensors() {
        let values: Vec<f32> =
            tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        ensure!(
            tensor.dtype() == Dtype::F32 && values.iter().all(|x| x.is_finite()),
            "the array {name} is damaged"
        );
        arrays.insert(name, values);
    }
    Ok((document, arrays))
}
