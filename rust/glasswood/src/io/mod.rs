//! Model files.

mod format;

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

    /// Reads a file that [`Self::save`] wrote, in this or any earlier release.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(
            &std::fs::read(path).map_err(|source| Error::Io { path: path.into(), source })?,
        )
    }

    /// The bytes that [`Self::save`] writes.
    pub fn to_json(&self) -> Vec<u8> {
        format::write(self)
    }

    /// Reads and checks the bytes of a model file.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        format::read(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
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
