//! Recorded decisions: MLGO's TFRecord traces, and LLVM's training logs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use prost::Message;
use rlopt_rollout::episode::{Decision, Episode};
use rlopt_rollout::record::llvm_log;
use rlopt_support::files;

use super::tfrecord;

/// As much of `tensorflow.SequenceExample` as holds integers.
#[derive(Message)]
struct SequenceExample {
    #[prost(message, optional, tag = "2")]
    feature_lists: Option<FeatureLists>,
}

#[derive(Message)]
struct FeatureLists {
    #[prost(btree_map = "string, message", tag = "1")]
    lists: BTreeMap<String, FeatureList>,
}

#[derive(Message, PartialEq)]
struct FeatureList {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<Feature>,
}

#[derive(Message, PartialEq)]
struct Feature {
    #[prost(message, optional, tag = "3")]
    integers: Option<Integers>,
}

#[derive(Message, PartialEq)]
struct Integers {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}

/// Calls `each` with every module's episode in a file, in which `action` names the decision.
pub fn read(path: &Path, action: &str, mut each: impl FnMut(Episode) -> Result<()>) -> Result<()> {
    let mut read = || {
        ensure!(path.metadata()?.is_file(), "not a regular file");
        let mut file = BufReader::new(File::open(path)?);
        let start = file.fill_buf()?;
        if !tfrecord::is_start(start) {
            ensure!(
                start.starts_with(b"{"),
                "it is neither a corpus, a TFRecord file nor an LLVM training log"
            );
            return each(llvm_log::parse(&files::read(path)?, action)?.0);
        }
        for number in 1.. {
            let context = || format!("record {number}");
            let Some(record) = tfrecord::next(&mut file).with_context(context)? else { break };
            episode(&record, action).and_then(&mut each).with_context(context)?;
        }
        Ok(())
    };
    read().with_context(|| path.display().to_string())
}

fn episode(record: &[u8], action: &str) -> Result<Episode> {
    let example = SequenceExample::decode(record).context("it is not a SequenceExample")?;
    let lists = example.feature_lists.unwrap_or_default().lists;
    if lists.values().all(|list| list.steps.is_empty()) {
        return Ok(Episode::default());
    }
    let single = |step: Feature| {
        step.integers.filter(|list| list.values.len() == 1).map(|list| list.values[0])
    };
    let column = |(name, list): (String, FeatureList)| {
        Some((name, list.steps.into_iter().map(single).collect::<Option<_>>()?))
    };
    let mut columns: BTreeMap<String, Vec<i64>> = lists.into_iter().filter_map(column).collect();
    let actions = columns.remove(action).or_else(|| columns.remove("action"));
    let actions =
        actions.with_context(|| format!("it has no list {action} or action of single integers"))?;
    for (name, values) in &columns {
        ensure!(
            values.len() == actions.len(),
            "{name} has {} steps, not {}",
            values.len(),
            actions.len()
        );
    }
    let decision = |&action: &i64| Decision::new(0, action as f32);
    Ok(Episode {
        values: (0..actions.len())
            .flat_map(|step| columns.values().map(move |values| values[step] as f32))
            .collect(),
        decisions: actions.iter().map(decision).collect(),
        features: columns.into_keys().collect(),
        ..Episode::default()
    })
}
