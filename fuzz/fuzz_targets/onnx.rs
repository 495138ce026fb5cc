//! Any bytes are refused as an ONNX file, or become a model that runs.

#![no_main]

mod check;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(graph) = rlopt_export::onnx::read(data, None) {
        check::check(&graph, data.len());
    }
});
