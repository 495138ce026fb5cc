//! Any bytes are refused as a TFLite file, or become a model that runs.

#![no_main]

mod check;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(graph) = rlopt_export::tflite::import(data, &Default::default()).map(|it| it.graph) {
        check::check(&graph, data.len());
    }
});
