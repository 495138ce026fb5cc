//! Streams of text, as editors and shells save it.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads UTF-8, or UTF-16 with a byte-order mark, and gives UTF-8 without the mark. Bytes that are
/// not UTF-8 are passed on, so that the caller can name the line that has them.
pub fn decode(input: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input))
}
