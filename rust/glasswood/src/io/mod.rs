//! Model files.

mod foreign;
mod format;
mod lightgbm;
mod ubjson;
mod xgboost;

use std::io::Write;
use std::path::Path;

use crate::error::{Error, Result};
use crate::forest::Forest;

impl Forest {
    /// Writes the model as JSON. The file is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        write_atomically(path, &self.to_json())
            .map_err(|source| Error::Io { path: path.into(), source })
    }

    /// Reads a file that [`Self::save`] wrote in this or any earlier release, or XGBoost's JSON or
    /// UBJSON, or LightGBM's text. A model that could not be scored exactly is refused.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(
            &std::fs::read(path).map_err(|source| Error::Io { path: path.into(), source })?,
        )
    }

    /// The bytes that [`Self::save`] writes.
    pub fn to_json(&self) -> Vec<u8> {
        format::write(self)
    }

    /// Reads and checks the bytes of any file that [`Self::load`] takes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
        match bytes {
            [b't', b'r', b'e', b'e', ..] => {
                lightgbm::read(std::str::from_utf8(bytes).map_err(|error| Error::ModelFile(error.to_string()))?)
            }
            [b'{', b'i' | b'U' | b'I' | b'l' | b'L' | b'$' | b'#', ..] => xgboost::read(&ubjson::parse(bytes)?),
            [b'b', b'i', b'n', b'f', ..] | [0x80, ..] => Err(Error::ModelFile(
                "it is a pickle or in XGBoost's old binary format; save it with save_model(\"model.json\")".to_owned(),
            )),
            _ if format::is_ours(bytes) => format::read(bytes),
            _ => match format::parse::<serde_json::Value>(&xgboost::quote_non_finite(bytes))? {
                document if document.get("learner").is_some() => xgboost::read(&document),
                _ => Err(Error::ModelFile("it is not a Glasswood model, XGBoost's JSON or LightGBM's text".to_owned())),
            },
        }
    }
}

/// Fills a new file beside the target and renames it over the target.
fn write_atomically(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // Write through a symbolic link, not over it.
    let target = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = std::fs::metadata(&target).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        // A pipe or a device must not be replaced.
        return std::fs::write(&target, bytes);
    }
    // Opened as any new file is, so that its permissions follow the umask.
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(target.parent().unwrap_or(&target), create)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&target)?;
    Ok(())
}
