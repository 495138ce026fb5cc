//! A run's history for people: as CSV, and as events for TensorBoard.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, Result};
use prost::Message;
use rlopt_support::files;

use super::RunFolder;
use super::state::{State, Step};
use crate::mlgo::tfrecord;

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

fn csv(history: &[Step]) -> String {
    let names: BTreeSet<&String> = history.iter().flat_map(|step| step.metrics.keys()).collect();
    let cell = |value: Option<&f64>| value.map_or(",".into(), |value| format!(",{value:.5}"));
    let row = |(iteration, step): (usize, &Step)| {
        let rest: String = names.iter().map(|&name| cell(step.metrics.get(name))).collect();
        format!(
            "{iteration},{:.1},{}{}{rest}\n",
            step.seconds,
            step.rollouts,
            cell(step.validation.as_ref())
        )
    };
    let header: String = names.iter().map(|name| format!(",{name}")).collect();
    format!("iteration,seconds,rollouts,validation{header}\n")
        + &history.iter().enumerate().map(row).collect::<String>()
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
