//! rlopt as its users meet it: the built commands, the C library, and real compilers.

mod c_library;
mod corpus;
mod header;
mod install;
mod models;
mod plugin;
mod shipped;
mod stored;
mod training;
