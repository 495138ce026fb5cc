//! Files of named tensors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pytorch_reader::{DType, PytorchReader};
use rlopt_support::files;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::Deserialize;
use tch::{Device, Kind, Tensor};

/// A model's weights are in the first of these that it has, or in the shards that an index names.
pub const FILES: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

/// The names of the files that hold the tensors of one of [`FILES`].
pub fn shards(folder: &Path, name: &str) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    if !name.ends_with(".json") {
        return Ok([name.into()].into());
    }
    let path = folder.join(name);
    let Index { weight_map } = files::read_json(&path)?;
    let are_in_folder = weight_map.values().all(|shard| !shard.contains('/'));
    ensure!(are_in_folder, "{} names a file elsewhere", path.display());
    Ok(weight_map.into_values().collect())
}

/// Reads all weights in a model's folder.
pub fn read_model(folder: &Path) -> Result<BTreeMap<String, Tensor>> {
    let name = FILES.iter().find(|name| folder.join(name).exists()).with_context(|| {
        format!("{} has no weights: neither {} nor {}", folder.display(), FILES[0], FILES[2])
    })?;
    let mut all = BTreeMap::new();
    for shard in shards(folder, name)? {
        all.extend(read(&folder.join(shard))?);
    }
    Ok(all)
}

fn read(path: &Path) -> Result<BTreeMap<String, Tensor>> {
    let read = || {
        ensure!(path.metadata()?.is_file(), "not a regular file");
        if path.extension().is_some_and(|extension| extension == "safetensors") {
            Ok(Tensor::read_safetensors(path)?.into_iter().collect())
        } else {
            read_pytorch(path)
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a file of `torch.save`, without running anything that it names. libtorch's own reader
/// refuses a `state_dict`.
fn read_pytorch(path: &Path) -> Result<BTreeMap<String, Tensor>> {
    let mut tensors = BTreeMap::new();
    for (name, stored) in PytorchReader::new(path)?.into_tensors() {
        let kind = match stored.dtype() {
            DType::F32 => Kind::Float,
            DType::F16 => Kind::Half,
            DType::BF16 => Kind::BFloat16,
            DType::I64 => Kind::Int64,
            other => bail!("{name} has the element type {other:?}"),
        };
        let shape: Vec<i64> = stored.shape().iter().map(|&size| size as i64).collect();
        tensors.insert(name, Tensor::f_from_data_size(&stored.read()?, &shape, kind)?);
    }
    Ok(tensors)
}

/// Writes a safetensors file, in single precision.
pub fn write<'a>(
    path: &Path,
    tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
) -> Result<()> {
    let mut contents = Vec::new();
    for (name, tensor) in tensors {
        let tensor = tensor.detach().to(Device::Cpu).to_kind(Kind::Float).contiguous();
        let shape: Vec<usize> = tensor.size().iter().map(|&size| size as usize).collect();
        let mut bytes = vec![0; size_of::<f32>() * tensor.numel()];
        tensor.copy_data_u8(&mut bytes, tensor.numel());
        contents.push((name, shape, bytes));
    }
    let mut views = Vec::new();
    for (name, shape, bytes) in &contents {
        views.push((name, TensorView::new(Dtype::F32, shape.clone(), bytes)?));
    }
    // `transformers` 4 refuses a file that does not say whose layout it has.
    let metadata = [("format".into(), "pt".into())].into();
    files::write(path, &safetensors::serialize(views, Some(metadata))?)
}

/// Overwrites these tensors with those of the same names and shapes in a file.
pub fn restore<'a>(
    path: &Path,
    tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
) -> Result<()> {
    let stored = read(path)?;
    let _no_grad = tch::no_grad_guard();
    for (name, tensor) in tensors {
        let found = stored.get(name).filter(|found| found.size() == tensor.size());
        let found = found.with_context(|| format!("{} has no fitting {name}", path.display()))?;
        tensor.shallow_clone().copy_(found);
    }
    Ok(())
}
