//! MLGO's vocabulary: a folder with `FEATURE.buckets`, each of which has rising boundaries,
//! one to a line.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt::format::MAX_KEYS;
use rlopt_support::files;

/// Boundaries by feature.
pub type Vocabulary = BTreeMap<String, Vec<f32>>;

pub fn read(folder: &Path) -> Result<Vocabulary> {
    let mut vocabulary = Vocabulary::new();
    for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".buckets"));
        if let Some(name) = name.filter(|name| !name.starts_with('.')) {
            let boundaries =
                parse(&files::read_text(&path)?).with_context(|| path.display().to_string())?;
            vocabulary.insert(name.into(), boundaries);
        }
    }
    ensure!(!vocabulary.is_empty(), "{} has no .buckets files", folder.display());
    Ok(vocabulary)
}

fn parse(text: &str) -> Result<Vec<f32>> {
    let mut boundaries: Vec<f32> = Vec::new();
    for (index, line) in text
        .replace("\r\n", "\n")
        .split(['\n', '\r'])
        .map(str::trim)
        .enumerate()
        .filter(|line| !line.1.is_empty())
    {
        let value = line.parse().ok().filter(|value: &f32| value.is_finite());
        let value = value.with_context(|| format!("line {} is not a number", index + 1))?;
        ensure!(
            boundaries.last().is_none_or(|&last| last <= value),
            "line {} is less than the line before",
            index + 1
        );
        ensure!(boundaries.len() < MAX_KEYS, "it has over {MAX_KEYS} boundaries");
        boundaries.push(value);
    }
    ensure!(!boundaries.is_empty(), "it has no boundaries");
    Ok(boundaries)
}
