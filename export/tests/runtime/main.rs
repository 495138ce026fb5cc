//! The runtime, on models that this crate compiles. These tests also run on AArch64, under qemu.

mod advisor;
mod allocation;
mod kernels;
mod layer_networks;
mod layers;
mod loader;
mod networks;
mod quantization;
mod rows;
mod stored;
mod w8a8;
