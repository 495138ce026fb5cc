//! What a run stores. Every file is replaced atomically, so a kill at any moment leaves a run that
//! resumes.

mod folder;
mod identity;
pub mod layers;
pub mod metrics;
mod policy;
mod state;
mod survey;

pub use folder::RunFolder;
pub use identity::{Identity, Purpose};
pub use policy::Policy;
pub use state::{StartingPoint, State};
pub use survey::{ModuleId, Preparation, Survey, SurveyedModule};
