//! A run's history for people: as CSV, and as events for TensorBoard.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, Result};
use prost::Message;
use rlopt_support::files;
use rlopt_tuning::history::Iteration;

use super::folder::RunFolder;
use super::state::State;
use crate::mlgo::tfrecord;

/// The columns of the CSV file that come before the algorithm's own.
const FIRST_COLUMNS: &str = "iteration,seconds,rollouts,validation";

/// As much of `tensorflow.Event` as holds scalars.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    value: Option<f32>,
}

pub fn write(folder: &RunFolder, state: &State) -> Result<()> {
    files::write(&folder.metrics(), csv(&state.history).as_bytes())?;
    // TensorBoard follows a file that grows, but not one that is replaced.
    let (path, events) = (folder.events(), events(state));
    match std::fs::read(&path).ok().and_then(|old| events.strip_prefix(&old[..])) {
        Some(rest) => (std::fs::File::options().append(true).open(&path))
            .and_then(|mut file| file.write_all(rest))
            .with_context(|| format!("cannot write {}", path.display())),
        None => files::write(&path, &events),
    }
}

/// Whether a file is the CSV file of some run.
pub fn is_csv(file: &[u8]) -> bool {
    file.starts_with(FIRST_COLUMNS.as_bytes())
}

fn csv(history: &[Iteration]) -> String {
    let names: BTreeSet<&str> =
        history.iter().flat_map(|it| it.metrics.keys().map(String::as_str)).collect();
    let mut header = vec![FIRST_COLUMNS];
    header.extend(&names);
    let mut text = header.join(",") + "\n";
    for (number, iteration) in history.iter().enumerate() {
        text += &format!("{number},{:.1},{}", iteration.seconds, iteration.rollouts);
        let metrics = names.iter().map(|&name| iteration.metrics.get(name).copied());
        for value in [iteration.validation].into_iter().chain(metrics) {
            text += &value.map_or(",".into(), |value| format!(",{value:.5}"));
        }
        text.push('\n');
    }
    text
}

fn events(state: &State) -> Vec<u8> {
    let mut file = Vec::new();
    let first = Event {
        wall_time: state.started,
        file_version: Some("brain.Event:2".into()),
        ..Event::default()
    };
    tfrecord::append(&mut file, &first.encode_to_vec());
    for (iteration, step) in state.history.iter().enumerate() {
        let scalars = step.metrics.iter().map(|(name, &value)| (&name[..], value));
        for (name, value) in scalars.chain(step.validation.map(|value| ("validation", value))) {
            let summary = Some(Summary {
                values: vec![Scalar { tag: name.into(), value: Some(value as f32) }],
            });
            let event = Event {
                wall_time: state.started + step.seconds,
                step: iteration as i64,
                summary,
                file_version: None,
            };
            tfrecord::append(&mut file, &event.encode_to_vec());
        }
    }
    file
}
