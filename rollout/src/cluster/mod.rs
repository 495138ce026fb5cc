//! Compilations on a Dask cluster.
//!
//! The trainer's [`Cluster`] talks to a Python process, the bridge, which submits tasks to Dask.
//! On each Dask worker, Python hands them to a process that runs [`serve`]. A task names its
//! inputs by hash; a worker that lacks one asks for it back along the same way.

mod cache;
mod client;
mod python;
mod wire;
mod worker;

pub use client::Cluster;
pub use python::python;
pub use worker::serve;
