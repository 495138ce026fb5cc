//! ONNX Runtime through its C API: one thread, all optimizations, tensors made in advance.

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail};
use libloading::Library;
use ort_sys::*;
use rlopt::{AlignedBytes, ElementType};
use rlopt_export::Graph;
use rlopt_export::graph::Port;

use crate::contender::{Contender, first_floats, input_bytes, rotation, timed};
use crate::networks::Network;

/// The loaded library. What it creates lives until the process ends.
#[derive(Clone, Copy)]
pub struct OnnxRuntime {
    api: &'static OrtApi,
    environment: *mut OrtEnv,
    /// Its version.
    pub version: &'static CStr,
}

/// Calls a function of the API, and returns early with its error.
macro_rules! call {
    ($api:expr, $function:ident($($arg:expr),*)) => {{
        let status = ($api.$function)($($arg),*);
        if !status.0.is_null() {
            bail!("ONNX Runtime: {}", CStr::from_ptr(($api.GetErrorMessage)(status.0)).to_string_lossy());
        }
    }};
}

/// Tensors over one buffer, with their names.
struct Tensors {
    memory: AlignedBytes,
    names: Vec<*const std::ffi::c_char>,
    values: Vec<*mut OrtValue>,
}

fn size_of_port(graph: &Graph, port: &Port) -> usize {
    graph.elements(port.value) * port.element_type.size()
}

impl OnnxRuntime {
    /// Loads `libonnxruntime.so`.
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the library follows its C API, and is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            let base = &*library
                .get::<unsafe extern "system" fn() -> *const OrtApiBase>("OrtGetApiBase")?(
            );
            let api =
                (base.GetApi)(ORT_API_VERSION).as_ref().context("this ONNX Runtime is too old")?;
            let mut environment = null_mut();
            call!(
                api,
                CreateEnv(
                    OrtLoggingLevel::ORT_LOGGING_LEVEL_ERROR,
                    c"rlopt".as_ptr(),
                    &mut environment
                )
            );
            call!(api, DisableTelemetryEvents(environment));
            Ok(Self { api, environment, version: CStr::from_ptr((base.GetVersionString)()) })
        }
    }

    /// A session for the network as this ONNX file has it, in the precision of this name.
    pub fn contender(self, network: &Network, file: &[u8], precision: &str) -> Result<Contender> {
        let (api, graph) = (self.api, &network.graph);
        let (session, load) = timed(|| self.session(file))?;
        let (mut inputs, mut outputs) =
            (self.tensors(graph, graph.inputs())?, self.tensors(graph, graph.outputs())?);
        let ((bytes, size), mut next) = (input_bytes(network), rotation(network.inputs.len()));
        let floats: usize = graph.outputs()[..first_floats(network)]
            .iter()
            .map(|port| size_of_port(graph, port))
            .sum();
        let mut run = move || {
            inputs.memory[..size].copy_from_slice(&bytes[next() * size..][..size]);
            let (values, results) = (inputs.values.as_ptr().cast(), outputs.values.as_mut_ptr());
            // SAFETY: the names and the tensors are as many as stated, and outlive the call.
            unsafe {
                call!(
                    api,
                    Run(
                        session,
                        null(),
                        inputs.names.as_ptr(),
                        values,
                        inputs.names.len(),
                        outputs.names.as_ptr(),
                        outputs.names.len(),
                        results
                    )
                );
            }
            Ok(f32::from_ne_bytes(outputs.memory[floats..][..4].try_into()?))
        };
        Ok(Contender {
            name: format!("ONNX Runtime, {precision}"),
            infer: Box::new(move || run().expect("the session runs")),
            load,
        })
    }

    fn session(self, file: &[u8]) -> Result<*mut OrtSession> {
        let (api, mut options, mut session) = (self.api, null_mut(), null_mut());
        // SAFETY: each call gets what the one before it made.
        unsafe {
            call!(api, CreateSessionOptions(&mut options));
            call!(api, SetIntraOpNumThreads(options, 1));
            call!(
                api,
                SetSessionGraphOptimizationLevel(options, GraphOptimizationLevel::ORT_ENABLE_ALL)
            );
            call!(
                api,
                CreateSessionFromArray(
                    self.environment,
                    file.as_ptr().cast(),
                    file.len(),
                    options,
                    &mut session
                )
            );
        }
        Ok(session)
    }

    fn tensors(self, graph: &Graph, ports: &[Port]) -> Result<Tensors> {
        let size = |port: &Port| size_of_port(graph, port);
        let memory = AlignedBytes::zeroed(ports.iter().map(size).sum());
        let mut tensors = Tensors { memory, names: Vec::new(), values: Vec::new() };
        let (api, mut place, mut next) = (self.api, null_mut(), tensors.memory.as_mut_ptr());
        // SAFETY: each tensor covers its own part of `memory`, which does not move.
        unsafe {
            call!(
                api,
                CreateCpuMemoryInfo(
                    OrtAllocatorType::OrtArenaAllocator,
                    OrtMemType::OrtMemTypeDefault,
                    &mut place
                )
            );
            for port in ports {
                let shape: Vec<i64> =
                    graph.shape(port.value).iter().map(|&size| size as i64).collect();
                let element_type = match port.element_type {
                    ElementType::I64 => {
                        ONNXTensorElementDataType::ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
                    }
                    _ => ONNXTensorElementDataType::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                };
                let mut value = null_mut();
                call!(
                    api,
                    CreateTensorWithDataAsOrtValue(
                        place,
                        next.cast(),
                        size(port),
                        shape.as_ptr(),
                        shape.len(),
                        element_type,
                        &mut value
                    )
                );
                tensors.names.push(CString::new(&*port.name)?.into_raw());
                tensors.values.push(value);
                next = next.add(size(port));
            }
        }
        Ok(tensors)
    }
}
