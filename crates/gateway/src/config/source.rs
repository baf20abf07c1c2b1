//! A text file that a person wrote, and the places in it.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::Value;
use stellar_agent_protocol::json::{self, JsonErrorKind};

use super::{
    mistake::{Fault, Mistake},
    reword::without_position,
};
use crate::raw_json;

/// A manifest is at most 256 KiB, so this leaves room for any indentation and for UTF-16.
const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Clone)]
pub(super) struct Source {
    pub path: PathBuf,
    pub text: String,
    /// The encoding that the file's byte order mark named.
    marked: Option<&'static Encoding>,
}

impl Source {
    pub fn empty(path: PathBuf) -> Self {
        Self { path, text: String::new(), marked: None }
    }

    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, Mistake> {
        let refuse = |fault| Mistake::new(path, None, fault);
        let mut bytes = Vec::new();
        match File::open(path).and_then(|f| f.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(refuse(Fault::new("", format!("cannot be read: {error}")))),
            Ok(length) if length as u64 > MAX_FILE_BYTES => {
                return Err(refuse(Fault::new("", format!("is over {MAX_FILE_BYTES} bytes"))));
            }
            Ok(_) => {}
        }
        let (text, _, is_malformed) = UTF_8.decode(&bytes);
        let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        let source = Self { path: path.to_owned(), text: text.into_owned(), marked };
        let unreadable = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
        match source.text.find(unreadable) {
            None => Ok(Some(source)),
            Some(offset) => Err(source.mistake_at(
                offset,
                Fault::new("", "this is not UTF-8 text").suggest("save the file as UTF-8"),
            )),
        }
    }

    /// The text in the encoding that it came in.
    pub fn bytes(&self) -> Vec<u8> {
        let text = format!("{}{}", if self.marked.is_some() { "\u{feff}" } else { "" }, self.text);
        if self.marked == Some(UTF_16LE) {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.marked == Some(UTF_16BE) {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        }
    }

    pub fn json(&self) -> Result<Value, Mistake> {
        json::parse(self.text.as_bytes()).map_err(|error| match error.kind() {
            JsonErrorKind::Syntax(syntax) => {
                let fault = Fault::new("", format!("not valid JSON: {}", without_position(syntax)))
                    .suggest(
                        "check the commas, brackets and double quotes; JSON has no comments and \
                         no comma after the last item",
                    );
                Mistake::new(&self.path, Some(syntax.line()), fault)
            }
            kind => self.locate(Fault::new(error.pointer(), kind)),
        })
    }

    /// Gives a fault the line of its value, or of the nearest value that holds it.
    pub fn locate(&self, fault: Fault) -> Mistake {
        self.mistake_at(self.span(&fault.pointer).start, fault)
    }

    pub fn mistake_at(&self, offset: usize, fault: Fault) -> Mistake {
        Mistake::new(&self.path, Some(self.text[..offset].matches('\n').count() + 1), fault)
    }

    /// The text of the value at `pointer`, or of the nearest value that holds it.
    pub fn span(&self, pointer: &str) -> Range<usize> {
        let (Ok(value) | Err(value)) = raw_json::text_at(&self.text, pointer);
        self.range_of(value)
    }

    /// Where `part`, a slice of the text, lies in it.
    pub fn range_of(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.len()
    }
}
