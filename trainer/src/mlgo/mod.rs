//! The files of MLGO and TensorFlow: traces, vocabularies and TFRecords.

pub mod tfrecord;
pub mod traces;
pub mod vocabulary;
