//! Episodes in the form of LLVM's training logs. The plugin writes them, and so does a clang that
//! was built for MLGO.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::files;
use rlopt_toolchain::plugin::protocol::common::{
    CALLEE_TENSOR, CALLEE_TWINS_TENSOR, CALLER_TENSOR, CALLER_TWINS_TENSOR, EPISODE_CONTEXT,
    FORCED_TENSOR, REFUSED_TENSOR,
};
use rlopt_toolchain::training_log::{Column, Reader, Record};

use crate::episode::{Decision, Episode};

/// The tensors that the plugin adds to describe a decision. They are not features.
const ANNOTATIONS: [&str; 6] = [
    CALLER_TENSOR,
    CALLEE_TENSOR,
    CALLER_TWINS_TENSOR,
    CALLEE_TWINS_TENSOR,
    FORCED_TENSOR,
    REFUSED_TENSOR,
];

/// Reads an episode that the plugin has recorded, in which the tensor `action` holds the decision.
pub fn read(path: &Path, action: &str) -> Result<Episode> {
    let invalid = || format!("{} is not a valid episode", path.display());
    let (episode, context) = parse(&files::read(path)?, action).with_context(invalid)?;
    ensure!(
        context == EPISODE_CONTEXT,
        "{}: it was not recorded by this version of the plugin",
        invalid()
    );
    Ok(episode)
}

/// Reads any training log, in which the tensor `action` holds the decision. Only tensors of one
/// 64-bit integer are features. Also returns the log's last context.
pub fn parse(log: &[u8], action: &str) -> Result<(Episode, String)> {
    let mut reader = Reader::new(log);
    let Some(Record::Header(header)) = reader.record()? else { bail!("it is empty") };
    let action_column =
        header.column(action).with_context(|| format!("it has no tensor {action} of one int64"))?;
    let annotation_columns = ANNOTATIONS.map(|name| header.column(name));

    let mut episode = Episode::default();
    let mut feature_columns = Vec::new();
    for (name, column) in header.integers() {
        if name != action && !ANNOTATIONS.contains(&name) {
            episode.features.push(name.into());
            feature_columns.push(column);
        }
    }

    let mut context = String::new();
    while let Some(record) =
        reader.record().with_context(|| format!("after decision {}", episode.decisions.len()))?
    {
        match record {
            Record::Header(_) => bail!("it has two headers"),
            Record::Context(name) => context = name,
            Record::Observation(bytes) => {
                episode.values.extend(feature_columns.iter().map(|it| it.get(bytes) as f32));
                episode.decisions.push(decision(bytes, action_column, annotation_columns));
            }
        }
    }
    Ok((episode, context))
}

/// An annotation that the log lacks is zero.
fn decision(observation: &[u8], action: Column, annotations: [Option<Column>; 6]) -> Decision {
    let [function, callee, caller_twins, callee_twins, forced, refused] =
        annotations.map(|column| column.map_or(0, |column| column.get(observation) as u64));
    let applied = action.get(observation) as f32;
    // A guard only ever refuses action 1, such as to inline.
    let chosen = if refused != 0 { 1.0 } else { applied };
    let twins = [caller_twins, callee_twins];
    Decision {
        function,
        callee,
        twins,
        chosen,
        applied,
        forced: forced != 0,
        probe: None,
        cost: None,
    }
}
