//! MLGO's vocabulary: a folder with `FEATURE.buckets`, each of which has rising boundaries,
//! one to a line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt::format::MAX_KEYS;
use rlopt_support::files;
use rlopt_support::progress::note;

/// An ONNX file spells out every boundary, with its repeats. MLGO's longest files have 9,999.
const MAX_BOUNDARIES: usize = 1 << 14;

pub struct Vocabulary {
    folder: PathBuf,
    boundaries_by_feature: BTreeMap<String, Vec<f32>>,
}

impl Vocabulary {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut boundaries_by_feature = BTreeMap::new();
        for entry in
            folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?
        {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".buckets"));
            if let Some(name) = name.filter(|name| !name.starts_with('.')) {
                let boundaries =
                    parse(&files::read_text(&path)?).with_context(|| path.display().to_string())?;
                boundaries_by_feature.insert(name.into(), within_limits(boundaries, &path));
            }
        }
        ensure!(!boundaries_by_feature.is_empty(), "{} has no .buckets files", folder.display());
        Ok(Self { folder: folder.into(), boundaries_by_feature })
    }

    /// A feature's boundaries, if it has a file.
    pub fn get(&self, feature: &str) -> Option<&[f32]> {
        self.boundaries_by_feature.get(feature).map(Vec::as_slice)
    }

    /// Names the files that are for none of these features, because they would be ignored.
    pub fn warn_of_unmatched(&self, features: &[&String]) {
        for name in self.boundaries_by_feature.keys().filter(|name| !features.contains(name)) {
            let path = self.folder.join(format!("{name}.buckets"));
            note(format!("warning: {} matches no feature, and is not used", path.display()));
        }
    }
}

/// Thins a list out evenly if a model cannot hold it. Equal boundaries share one key in a model, so
/// a long list of few values stays exact.
fn within_limits(boundaries: Vec<f32>, path: &Path) -> Vec<f32> {
    let count = boundaries.len();
    if count <= MAX_BOUNDARIES && boundaries.chunk_by(|a, b| a == b).count() <= MAX_KEYS {
        return boundaries;
    }
    note(format!("note: {} has {count} boundaries, of which {MAX_KEYS} are used", path.display()));
    (0..MAX_KEYS).map(|index| boundaries[(2 * index + 1) * count / (2 * MAX_KEYS)]).collect()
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
        boundaries.push(value);
    }
    ensure!(!boundaries.is_empty(), "it has no boundaries");
    Ok(boundaries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_that_no_model_can_hold_is_thinned() {
        let few_values: Vec<f32> = (0..9999).map(|line| (line / 9990) as f32).collect();
        assert_eq!(within_limits(few_values.clone(), "few".as_ref()), few_values);
        let many_values = (0..3 * MAX_KEYS).map(|line| line as f32).collect();
        let every_third = Vec::from_iter((0..MAX_KEYS).map(|index| (3 * index + 1) as f32));
        assert_eq!(within_limits(many_values, "many".as_ref()), every_third);
    }
}
