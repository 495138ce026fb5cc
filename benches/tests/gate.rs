//! The latency gate: the instructions in one `rlopt_model_run` of the built C library, against
//! `budgets.txt`. Unlike times, counts do not depend on what else the machine is doing.
//!
//! valgrind has no AVX-512, so the gate covers the sets below it, which share its kernels' source.

#![cfg(target_arch = "x86_64")]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rlopt::{Isa, Model};
use rlopt_benches::networks::{self, FEATURES, ROTATION};
use rlopt_export::{Precision, Row, Session, compile};
use rlopt_support::process::{self, Limits};

const ALLOWED: f64 = 1.05;

fn run(folder: &Path, program: &str, args: &[&str]) -> String {
    let mut command = Command::new(program);
    command.current_dir(folder).args(args);
    process::run(command, Limits { memory: u64::MAX, ..Limits::default() }).unwrap()
}

#[test]
fn instruction_counts_are_within_their_budgets() {
    let (source, temporary) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let folder = temporary.path();
    let library = env::current_exe().unwrap().with_file_name("../librlopt_runtime.a");
    let [include, run_once, library] =
        [source.join("../ffi/include"), source.join("c/run_once.c"), library]
            .map(|path| path.display().to_string());
    run(folder, "cc", &["-O2", "-I", &include, &run_once, &library, "-o", "run_once"]);

    // Features with from 2 to over 1,000 distinct values, so that trees of every depth occur.
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let row = |_| {
        (0..FEATURES).map(|column| random.random_range(0..2 + column * column) as f32).collect()
    };
    let features: Vec<Row> = (0..ROTATION).map(row).collect();

    let mut counts = Vec::new();
    for network in networks::all(&features).unwrap() {
        for precision in Precision::ALL {
            let file = compile(&network.graph, precision, &network.inputs).unwrap();
            fs::write(folder.join("model"), &*file).unwrap();
            fs::write(
                folder.join("row"),
                Session::new(Model::load(&file).unwrap()).set(&network.inputs[0]).unwrap(),
            )
            .unwrap();
            for isa in Isa::supported().filter(|isa| [Isa::Portable, Isa::Avx2].contains(isa)) {
                let tool = [
                    "--tool=callgrind",
                    "--toggle-collect=rlopt_model_run",
                    "--callgrind-out-file=out",
                ];
                let log = run(
                    folder,
                    "valgrind",
                    &[&tool[..], &["./run_once", "model", &isa.to_string(), "row"]].concat(),
                );
                let count: u64 = log
                    .split("Collected :")
                    .nth(1)
                    .unwrap()
                    .split_whitespace()
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap();
                counts.push((format!("{}, {precision}, {isa}", network.name), count));
            }
        }
    }

    let path = source.join("budgets.txt");
    if env::var_os("RLOPT_UPDATE_BUDGETS").is_some() {
        fs::write(
            &path,
            counts.iter().map(|(case, count)| format!("{case}: {count}\n")).collect::<String>(),
        )
        .unwrap();
    }
    let budgets = fs::read_to_string(path).unwrap();
    for (case, count) in counts {
        let budget = budgets
            .lines()
            .find_map(|line| line.strip_prefix(&format!("{case}: ")))
            .expect("every case has a budget");
        let ratio = count as f64 / budget.parse::<f64>().unwrap();
        assert!(
            ratio <= ALLOWED,
            "{case}: {count} instructions, over 5% more than the budget of {budget}"
        );
        assert!(
            ratio > 0.5,
            "{case}: {count} instructions, far under the budget of {budget}: run `make budgets`"
        );
    }
}
