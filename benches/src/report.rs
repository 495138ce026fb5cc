//! The tables of results, and the ratios that they must reach.

use crate::allocation::{ENCODER, EVICTION};
use crate::measure::Timing;
use crate::networks::{CANDIDATES, DECISION, DEEP, SMALL};

/// Every contender's times on one network.
pub struct Results {
    /// The network's name.
    pub network: &'static str,
    /// Its multiply-adds in one inference.
    pub multiply_adds: usize,
    /// The times.
    pub timings: Vec<Timing>,
}

impl Results {
    /// The contender with this name. `C` is the faster of the two compilers' builds.
    pub fn timing(&self, name: &str) -> &Timing {
        let named = |timing: &&Timing| {
            timing.name == name || (name == "C" && timing.name.starts_with("C, "))
        };
        self.timings
            .iter()
            .filter(named)
            .min_by(|a, b| a.median.total_cmp(&b.median))
            .expect("every contender was timed")
    }

    /// A Markdown table, given the core's peaks on `f32` and `i16`.
    pub fn table(&self, peaks: [f64; 2]) -> String {
        let row = |timing: &Timing| {
            let Timing { name, median, p99, cold, load } = timing;
            let peak = peaks[usize::from(name.contains("int8"))];
            let share = if peak > 0.0 && self.multiply_adds > 0 {
                format!("{:.1}%", 100.0 * self.multiply_adds as f64 / median / peak)
            } else {
                "-".into()
            };
            let load = load.map_or("-".into(), |load| format!("{:.1}", load / 1000.0));
            format!("| {name} | {median:.0} | {p99:.0} | {cold:.0} | {load} | {share} |\n")
        };
        let rows: String = self.timings.iter().map(row).collect();
        format!(
            "| {} | median, ns | p99, ns | cold, ns | load, µs | of peak |\n|---|--:|--:|--:|--:|--:|\n{rows}",
            self.network
        )
    }
}

/// On a network, ours must be this many times as fast as a peer.
const TARGETS: [(&str, &str, &str, f64); 14] = [
    (DECISION, "rlopt int8", "tract", 10.0),
    (DECISION, "rlopt int8", "C", 5.0),
    (SMALL, "rlopt int8", "ONNX Runtime", 20.0),
    (SMALL, "rlopt int8", "tract", 20.0),
    (SMALL, "rlopt int8", "C", 1.5),
    (SMALL, "rlopt f32", "C", 1.0),
    (DEEP, "rlopt int8", "ONNX Runtime", 3.0),
    (DEEP, "rlopt int8", "C", 1.5),
    (DEEP, "rlopt f32", "C", 1.0),
    (CANDIDATES, "rlopt int8", "ONNX Runtime", 3.0),
    (CANDIDATES, "rlopt int8", "C", 1.5),
    (CANDIDATES, "rlopt f32", "C", 1.0),
    (EVICTION, "rlopt int8", "ONNX Runtime", 3.0),
    (ENCODER, "rlopt f32", "ONNX Runtime", 1.0),
];

/// A Markdown table of the ratios beside their targets, and the number that were missed.
/// `load` is the time to load a model of `size` bytes.
pub fn verdict(results: &[Results], size: usize, load: f64) -> (String, usize) {
    let median = |network, name| {
        results
            .iter()
            .find(|results| results.network == network)
            .expect("every network was timed")
            .timing(name)
            .median
    };
    let ratio = |(network, ours, peer, target)| {
        (
            network,
            format!("{ours} against {peer}"),
            median(network, peer) / median(network, ours),
            target,
        )
    };
    let mut ratios = Vec::from(TARGETS.map(ratio));
    let loading = format!("loading {} KB against 20 of ONNX Runtime's {SMALL}", size / 1000);
    ratios.push((DEEP, loading, 20.0 * median(SMALL, "ONNX Runtime") / load, 1.0));

    let mut table =
        "| network | comparison | times as fast | target |\n|---|---|--:|--:|\n".to_owned();
    for (network, comparison, ratio, target) in &ratios {
        table += &format!(
            "| {network} | {comparison} | {ratio:.2} | {target}{} |\n",
            if ratio < target { " MISSED" } else { "" }
        );
    }
    (table, ratios.iter().filter(|(.., ratio, target)| ratio < target).count())
}
