//! Model files.

mod ebm;
mod extended;
mod foreign;
mod forest;
mod format;
mod interpret;
mod lightgbm;
mod packed;
mod ubjson;
mod xgboost;

use std::io::Write;
use std::path::{Path, PathBuf};

pub(crate) use xgboost::{OWN_ATTRIBUTE, OwnNotes};

use crate::additive::Ebm;
use crate::callback::{Callback, Flow, Progress};
use crate::error::{Error, Result};
use crate::forest::Forest;
use crate::memory::check_room;

/// The model in a file, of either family.
#[derive(Clone, Debug, PartialEq)]
pub enum SavedModel {
    /// Boosted trees: ours, XGBoost's or LightGBM's.
    Forest(Forest),
    /// An Explainable Boosting Machine: ours or InterpretML's.
    Ebm(Ebm),
}

impl SavedModel {
    /// Reads a file that Glasswood wrote in this or any earlier release, XGBoost's JSON or UBJSON,
    /// LightGBM's text or InterpretML's JSON. A model that could not be scored exactly is refused.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&read(path.as_ref())?)
    }

    /// Reads and checks the bytes of such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
        let forest = match bytes {
            [b't', b'r', b'e', b'e', ..] => {
                lightgbm::read(std::str::from_utf8(bytes).map_err(|error| Error::ModelFile(error.to_string()))?)
            }
            [b'{', b'i' | b'U' | b'I' | b'l' | b'L' | b'$' | b'#', ..] => xgboost::read(&ubjson::parse(bytes)?),
            [b'b', b'i', b'n', b'f', ..] | [0x80, ..] => Err(Error::ModelFile(
                "it is a pickle or in XGBoost's old binary format; save it with save_model(\"model.json\")".to_owned(),
            )),
            _ if format::is_current(bytes) => return format::read_current(bytes),
            _ => match format::parse::<format::Header>(bytes) {
                Ok(header) if header.is_ours() => return format::read(header, bytes),
                Ok(header) if header.ebm.is_some() => return interpret::read(bytes).map(SavedModel::Ebm),
                _ => read_xgboost_json(bytes),
            },
        };
        forest.map(SavedModel::Forest)
    }
}

fn read_xgboost_json(bytes: &[u8]) -> Result<Forest> {
    let document: serde_json::Value = format::parse(&xgboost::quote_non_finite(bytes))?;
    crate::error::ensure!(
        document.get("learner").is_some(),
        ModelFile,
        "it is not a Glasswood model, XGBoost's or InterpretML's JSON, or LightGBM's text"
    );
    xgboost::read(&document)
}

impl Forest {
    /// Writes the model as JSON. The file is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path, &self.to_json())
    }

    /// The bytes that [`Self::save`] writes.
    pub fn to_json(&self) -> Vec<u8> {
        format::write(&self.schema, &self.attributes, Some(forest::SavedForest::new(self)), None)
    }

    /// [`SavedModel::load`] for a file of trees.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&read(path.as_ref())?)
    }

    /// The same from its bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match SavedModel::from_bytes(bytes)? {
            SavedModel::Forest(model) => Ok(model),
            SavedModel::Ebm(_) => {
                Err(Error::ModelFile("it holds an EBM, not boosted trees".to_owned()))
            }
        }
    }
}

/// Saves the model during a fit, as `model_<rounds>.json` in a folder that exists.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// Where the files go.
    pub folder: PathBuf,
    /// A file is written whenever the model's rounds are a multiple of this.
    pub interval: usize,
}

impl Callback<Forest> for Checkpoint {
    fn after_round(&mut self, progress: &Progress<Forest>) -> Result<Flow> {
        let rounds = progress.model.rounds();
        if rounds.is_multiple_of(self.interval) {
            progress.model.save(self.folder.join(format!("model_{rounds}.json")))?;
        }
        Ok(Flow::Continue)
    }
}

impl<Scores: AsRef<[f64]>> Ebm<Scores> {
    /// Writes the model as JSON. The file is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path, &self.to_json())
    }

    /// The bytes that [`Self::save`] writes.
    pub fn to_json(&self) -> Vec<u8> {
        format::write(self.schema(), self.attributes(), None, Some(ebm::SavedEbm::new(self)))
    }
}

impl Ebm {
    /// [`SavedModel::load`] for a file of an EBM.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&read(path.as_ref())?)
    }

    /// The same from its bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match SavedModel::from_bytes(bytes)? {
            SavedModel::Ebm(model) => Ok(model),
            SavedModel::Forest(_) => {
                Err(Error::ModelFile("it holds boosted trees, not an EBM".to_owned()))
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let failed = |source| Error::Io { path: path.into(), source };
    // The bytes, and about as much again for what they hold.
    let size = std::fs::metadata(path).map_err(failed)?.len() as f64;
    check_room(2.0 * size, format_args!("loading {}", path.display()))?;
    std::fs::read(path).map_err(failed)
}

/// Writes a file as models are saved: it is replaced whole or not at all.
#[doc(hidden)]
pub fn replace_file(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    write_atomically(path, bytes).map_err(|source| Error::Io { path: path.into(), source })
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
