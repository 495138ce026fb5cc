//! One way of running one network.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rlopt::{AlignedBytes, ElementType, Isa, Model};
use rlopt_export::tract::Tract;
use rlopt_export::{Arithmetic, Feed, Precision, Row, compile, onnx};

use crate::networks::Network;

/// How far an answer may be off, as a share of the largest.
const TOLERANCE: f32 = 0.08;

/// A loaded network.
pub struct Contender {
    /// Its name in reports.
    pub name: String,
    /// Takes the next input, and returns the first element of the first output of floats.
    pub infer: Box<dyn FnMut() -> f32>,
    /// The time from the file's bytes to a model that can run, if there is such a step.
    pub load: Option<Duration>,
}

impl Contender {
    /// Checks that this computes the network, so that no wrong answer is timed.
    pub fn checked(mut self, network: &Network) -> Result<Self> {
        let first_output = |row: &Row| Ok(network.graph.evaluate(row)?[first_floats(network)][0]);
        let expected: Vec<f32> = network.inputs.iter().map(first_output).collect::<Result<_>>()?;
        let largest = expected.iter().fold(1.0, |most, x| x.abs().max(most));
        for expected in expected {
            let found = (self.infer)();
            ensure!(
                (found - expected).abs() < TOLERANCE * largest,
                "{} gives {found}, not {expected}, on {}",
                self.name,
                network.name
            );
        }
        Ok(self)
    }
}

/// The index of the network's first output of floats.
pub(crate) fn first_floats(network: &Network) -> usize {
    network
        .graph
        .outputs()
        .iter()
        .position(|port| port.element_type == ElementType::F32)
        .unwrap_or(0)
}

/// The last result of `load`, and the median of its times.
pub fn timed<T>(mut load: impl FnMut() -> Result<T>) -> Result<(T, Option<Duration>)> {
    let mut times = Vec::new();
    loop {
        let start = Instant::now();
        let loaded = black_box(load()?);
        times.push(start.elapsed());
        if times.len() == 15 {
            times.sort();
            return Ok((loaded, Some(times[times.len() / 2])));
        }
    }
}

/// An endless rotation through the indices below `count`.
pub fn rotation(count: usize) -> impl FnMut() -> usize {
    let mut index = count - 1;
    move || {
        index = if index + 1 == count { 0 } else { index + 1 };
        index
    }
}

/// Every input row in the types that the graph takes, and the size of one.
pub(crate) fn input_bytes(network: &Network) -> (AlignedBytes, usize) {
    let values = network.inputs.iter().flatten();
    let bytes: Vec<u8> = match network.graph.inputs()[0].element_type {
        ElementType::I64 => values.flat_map(|&x| (x as i64).to_ne_bytes()).collect(),
        _ => values.flat_map(|x| x.to_ne_bytes()).collect(),
    };
    (AlignedBytes::from(&bytes[..]), bytes.len() / network.inputs.len())
}

/// How rlopt's runtime is used.
#[derive(Clone, Copy)]
pub enum Setup {
    /// Calibrated on the network's inputs, with the kernel set that the runtime chooses.
    Usual(Arithmetic),
    /// int8 without calibration.
    Uncalibrated,
    /// Calibrated, on this kernel set.
    Forced(Arithmetic, Isa),
}

/// rlopt's runtime.
pub fn rlopt(network: &Network, setup: Setup) -> Result<Contender> {
    let (arithmetic, calibration, isa, suffix) = match setup {
        Setup::Usual(arithmetic) => (arithmetic, &network.inputs[..], None, String::new()),
        Setup::Uncalibrated => (Precision::Int8.into(), &[][..], None, ", uncalibrated".into()),
        Setup::Forced(arithmetic, isa) => {
            (arithmetic, &network.inputs[..], Some(isa), format!(", {isa}"))
        }
    };
    let file: &AlignedBytes =
        Box::leak(Box::new(compile(&network.graph, arithmetic, calibration)?));
    let (model, load) = timed(|| Ok(Model::load(black_box(file))?))?;
    let model = model.with_isa(isa.unwrap_or(model.isa()))?;
    let mut feed = Feed::new(model, &network.inputs)?;
    let output = model.outputs().nth(first_floats(network)).expect("the network has an output");
    let infer = move || {
        let scratch = feed.advance();
        model
            .run(scratch)
            .and_then(|()| Ok(output.view::<f32>(scratch)?[0]))
            .expect("the scratch memory fits")
    };
    let name = format!("rlopt {arithmetic}{suffix}");
    Ok(Contender { name, infer: Box::new(infer), load })
}

/// tract, with one state and tensors made in advance.
pub fn tract(network: &Network) -> Result<Contender> {
    let file = onnx::write(&network.graph)?;
    let (tract, load) = timed(|| Tract::load(&file))?;
    let inputs = network.inputs.iter().map(|row| tract.tensors(row)).collect::<Result<Vec<_>>>()?;
    let (mut state, mut next) = (tract.plan.spawn()?, rotation(inputs.len()));
    let infer = move || {
        let outputs = state.run(inputs[next()].clone()).expect("tract runs the network");
        outputs[0]
            .try_as_plain_ram()
            .and_then(|plain| Ok(plain.as_slice::<f32>()?[0]))
            .expect("the output is floats")
    };
    Ok(Contender { name: "tract".into(), infer: Box::new(infer), load })
}
