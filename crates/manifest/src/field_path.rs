//! A JSON Pointer as a user writes it.

use std::fmt;

use jsonptr::{Pointer, PointerBuf};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// Maps whose values are text, and whose keys often hold a slash.
const TEXT_MAPS: [&str; 3] = ["/metadata/labels/", "/metadata/annotations/", "/matchLabels/"];

/// A JSON Pointer, such as `/data/mode`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct FieldPath(#[schemars(with = "String")] PointerBuf);

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let cause = match Pointer::parse(&path) {
            Err(_) => "is not a JSON Pointer; write it like /data/mode, with ~1 for a / in a key",
            // Such a pointer finds nothing, so `absent` would always hold.
            Ok(_) if TEXT_MAPS.iter().filter_map(|map| path.split_once(map)).any(|(_, key)| key.contains('/')) => {
                "points inside a label or annotation; write ~1 for the / in its key"
            }
            Ok(pointer) => return Ok(Self(pointer.to_buf())),
        };
        Err(format!("`{path}` {cause}"))
    }
}

impl FieldPath {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The value that it points at.
    pub fn find<'a>(&self, within: &'a Value) -> Option<&'a Value> {
        within.pointer(self.as_str())
    }

    /// Puts a value there, and makes what leads to it.
    pub fn set(&self, within: &mut Value, value: Value) -> Result<(), String> {
        self.0.assign(within, value).map(drop).map_err(|error| error.to_string())
    }

    /// Takes out the value that it points at.
    pub fn remove(&self, within: &mut Value) -> Option<Value> {
        self.0.delete(within)
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
