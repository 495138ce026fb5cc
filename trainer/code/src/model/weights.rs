//! Files of named tensors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use serde::Deserialize;
use tch::{Device, Kind, Tensor};

use super::pickle;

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
    let (path, is_plain) = (folder.join(name), |name: &String| !name.contains('/'));
    let Index { weight_map } = files::read_json(&path)?;
    ensure!(weight_map.values().all(is_plain), "{} names a file elsewhere", path.display());
    Ok(weight_map.into_values().collect())
}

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

pub fn read(path: &Path) -> Result<BTreeMap<String, Tensor>> {
    let read = || {
        ensure!(path.metadata()?.is_file(), "not a regular file");
        Ok(match path.extension().is_some_and(|it| it == "safetensors") {
            true => Tensor::read_safetensors(path)?,
            false => pickle::tensors(&std::fs::read(path)?)?,
        })
    };
    Ok(read().with_context(|| format!("cannot read {}", path.display()))?.into_iter().collect())
}

pub fn write<'a>(path: &Path, tensors: impl Iterator<Item = (&'a str, &'a Tensor)>) -> Result<()> {
    let raw = |(name, tensor): (&'a str, &Tensor)| {
        let tensor = tensor.detach().to(Device::Cpu).to_kind(Kind::Float).contiguous();
        let mut bytes = vec![0; 4 * tensor.numel()];
        tensor.copy_data_u8(&mut bytes, tensor.numel());
        (name, tensor.size().iter().map(|&size| size as usize).collect::<Vec<_>>(), bytes)
    };
    let all: Vec<_> = tensors.map(raw).collect();
    let views = all.iter().map(|(name, shape, bytes)| {
        Ok((
            name,
            safetensors::tensor::TensorView::new(safetensors::Dtype::F32, shape.clone(), bytes)?,
        ))
    });
    // `transformers` 4 refuses a file that does not say whose layout it has.
    let format = Some([("format".into(), "pt".into())].into());
    let bytes = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, format)?;
    files::write(path, &bytes)
}

/// Overwrites these tensors with those of the same names and shapes in a file.
pub fn restore<'a>(
    path: &Path,
    tensors: impl Iterator<Item = (&'a str, &'a Tensor)>,
) -> Result<()> {
    let (stored, _guard) = (read(path)?, tch::no_grad_guard());
    for (name, tensor) in tensors {
        let found = stored.get(name).filter(|found| found.size() == tensor.size());
        let found = found.with_context(|| format!("{} has no fitting {name}", path.display()))?;
        tensor.shallow_clone().copy_(found);
    }
    Ok(())
}
