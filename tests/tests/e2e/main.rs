//! rlopt as its users meet it: the built commands, the C library, and real compilers.

mod allocation;
mod budgets;
mod builds;
mod c_library;
mod cluster;
mod code;
mod compilers;
mod corpus;
mod extraction;
mod fragile;
mod full_disk;
mod header;
mod install;
mod interrupts;
mod launcher;
mod layout;
mod library;
mod mlgo;
mod models;
mod outputs;
mod plugin;
mod rustc;
mod shipped;
mod stored;
mod training;
mod tuning;
