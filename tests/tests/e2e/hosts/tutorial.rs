//! The commands of `docs/tutorial.md`, with real GCC and a real program.

use rlopt::{AlignedBytes, ElementType};
use rlopt_export::graph::Dense;
use rlopt_export::{Graph, Precision, compile};
use rlopt_tests::{Sandbox, checkout};

fn policy_of_last_action() -> AlignedBytes {
    let mut graph = Graph::default();
    let blocks = graph.input("blocks", ElementType::F32, &[1]).unwrap();
    let layer =
        Dense { weights: vec![0.0; 8], bias: (0..8u8).map(f32::from).collect(), relu: false };
    let logits = graph.dense(blocks, layer).unwrap();
    graph.output("logits", ElementType::F32, logits).unwrap();
    compile(&graph, Precision::F32, &[]).unwrap()
}

#[test]
fn the_tutorial_trains_a_plugin_for_gcc() {
    let page = std::fs::read_to_string(checkout("docs/tutorial.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let commands = String::from_iter(blocks);
    let quick = "--set iterations=2 --set modules=2 --set rollouts=3 --set cloning.steps=200";
    assert!(commands.contains("--budget 10m"));

    let sandbox = Sandbox::default();
    sandbox.write("skip-all.rlopt", &*policy_of_last_action());
    let printed = sandbox.ok(&format!(
        r#"cp -r "$CHECKOUT/examples" .; mkdir project
        "$CHECKOUT/benches/run.sh" fetch zlib; . "$CHECKOUT/scripts/env.sh"; export_gcc_plugin_headers
        cp "$RLOPT_PROJECTS"/build/zlib/source/{{*.h,adler32.c,compress.c,inffast.c,inftrees.c}} project
        gcc -E project/inftrees.c >examples/gcc/main.c
        export PROJECT=$PWD/project RLOPT="-I$CHECKOUT/ffi/include -L$BUILT"
        {}
        gcc -Os -c main.c -o stock.o; gcc -Os -fplugin=./passes.so -c main.c -o heuristic.o
        cmp stock.o heuristic.o
        gcc -Os -fplugin=./passes.so -fplugin-arg-passes-model=main.c -Werror -c main.c -o heuristic.o
        cmp stock.o heuristic.o
        gcc -Os -fplugin=./passes.so -fplugin-arg-passes-model=../../skip-all.rlopt -c main.c"#,
        commands.replace("--budget 10m", quick)
    ));
    assert!(printed.contains("2 iterations, 12 rollouts"), "{printed}");
    assert!(printed.contains("cost of 4 modules"), "{printed}");
    assert!(sandbox.read("examples/gcc/main.o") != sandbox.read("examples/gcc/stock.o"));
}

#[test]
fn the_examples_change_to_gcc_is_under_100_lines_and_the_tutorial_quotes_it() {
    let read = |name: &str| std::fs::read_to_string(checkout(name)).unwrap();
    let files =
        ["passes.cpp", "rollout.sh", "problem.toml"].map(|it| read(&format!("examples/gcc/{it}")));
    assert!(files[0].lines().count() + files[1].lines().count() < 100);
    let (page, all) = (read("docs/tutorial.md"), files.concat());
    let quoted = ["```c++\n", "```toml\n"].iter().flat_map(|fence| page.split(fence).skip(1));
    let lines = Vec::from_iter(quoted.flat_map(|block| block.split("```").next().unwrap().lines()));
    assert!(lines.len() > 10 && lines.iter().all(|line| all.contains(line.trim())), "{lines:?}");
}
