//! The lines of a text file of any length, as editors save it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_LINE: usize = 64 << 20;

/// Reads UTF-8, or UTF-16 with a byte-order mark. A line ends with LF, CRLF or CR.
pub struct Lines {
    input: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    after_return: bool,
}

impl Lines {
    pub fn open(path: &Path) -> io::Result<Self> {
        // A pipe that never ends would hold the library's lock for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder.utf8_passthru(true).strip_bom(true).build(File::open(path)?);
        let input = BufReader::with_capacity(1 << 16, Box::new(text) as _);
        Ok(Self { input, line: Vec::new(), after_return: false })
    }

    /// The next line without its end.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        if std::mem::take(&mut self.after_return) && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            let end = buffer.iter().position(|&byte| byte == b'\n' || byte == b'\r');
            let length = end.unwrap_or(buffer.len());
            self.line.extend(&buffer[..length]);
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if self.line.len() > MAX_LINE {
                return Err(io::Error::other("it is longer than the limit of 64 MiB"));
            }
            if end.is_some() || length == 0 {
                return Ok((end.is_some() || !self.line.is_empty()).then_some(&self.line));
            }
        }
    }
}
