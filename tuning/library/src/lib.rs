//! A tuning library: the best configuration for each target and workload, and the jobs that found
//! them. It is a folder that can be moved, and that many processes can write to at once.
//!
//! ```
//! use rlopt_library::{Library, NewJob, Target, Trial, Workload};
//! use serde_json::json;
//!
//! # let folder = tempfile::tempdir()?;
//! let mut library = Library::create(folder.path())?;
//! let target = Target::new("llvm -mcpu=znver4 -opt-level=3");
//! let workload = Workload::new("matmul", json!([64, 64]), json!({}));
//! library.write(|writer| {
//!     let job = writer.start_job(&NewJob::new("tiles"))?;
//!     for (tile, seconds) in [(4, 0.9), (8, 0.5), (16, 0.7)] {
//!         let trial = Trial::new(target.clone(), workload.clone(), json!({"tile": tile}), vec![seconds]);
//!         writer.add(&job, "grid", &trial)?;
//!     }
//!     writer.end_job(&job)
//! })?;
//!
//! let best = library.best(&Target::new("llvm -opt-level=3 -mcpu=znver4"), &workload)?;
//! assert_eq!(best.map(|entry| entry.trial.config), Some(json!({"tile": 8})));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod autotvm;
mod error;
mod import;
mod job;
mod library;
mod lines;
mod merge;
mod schema;
mod trial;
mod writer;

pub use error::{Error, Result};
pub use job::{Job, JobId, NewJob, Task};
pub use library::{Filter, Library};
pub use trial::{Entry, Target, Trial, Workload};
pub use writer::{Added, Writer};
