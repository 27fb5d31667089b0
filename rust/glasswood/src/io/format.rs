//! The JSON document of a model, as `docs/model-file.md` describes it.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::SavedModel;
use super::ebm::SavedEbm;
use super::extended::Extended;
use super::forest::SavedForest;
use crate::data::{Convention, FeatureKind, Schema};
use crate::error::{Error, Result, ensure};
use crate::parallel::sharing_threads;

const FORMAT: &str = "glasswood";
const VERSION: u64 = 1;
const MIN_PARALLEL_BYTES: usize = 1 << 18;

/// Read first and alone, so that a later version is named as such and not as a parse error.
#[derive(Deserialize)]
pub(super) struct Header {
    format: Option<serde_json::Value>,
    version: Option<serde_json::Value>,
    pub ebm: Option<IgnoredAny>,
}

#[derive(Serialize, Deserialize)]
struct Document<'a> {
    format: String,
    version: u64,
    attributes: BTreeMap<String, String>,
    schema: SavedSchema,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    boosted_trees: Option<SavedForest<'a>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    ebm: Option<SavedEbm<'a>>,
}

#[derive(Serialize, Deserialize)]
struct SavedSchema {
    names: Option<Vec<String>>,
    kinds: Vec<FeatureKind>,
    missing: Option<Extended>,
    convention: Convention,
}

pub(super) fn write(
    schema: &Schema,
    attributes: &BTreeMap<String, String>,
    boosted_trees: Option<SavedForest>,
    ebm: Option<SavedEbm>,
) -> Vec<u8> {
    let Schema { names, kinds, missing, convention, .. } = schema.clone();
    let document = Document {
        format: FORMAT.to_owned(),
        version: VERSION,
        attributes: attributes.clone(),
        schema: SavedSchema { names, kinds, missing: missing.map(Extended), convention },
        boosted_trees,
        ebm,
    };
    serde_json::to_vec(&document).expect("all keys are strings, and a vector takes any write")
}

impl Header {
    pub fn is_ours(&self) -> bool {
        self.format.as_ref().is_some_and(|format| format == FORMAT)
    }
}

/// Whether it starts as [`write`] does, which spares a pass for its [`Header`].
pub(super) fn is_current(bytes: &[u8]) -> bool {
    bytes.starts_with(format!(r#"{{"format":"{FORMAT}","version":{VERSION},"#).as_bytes())
}

pub(super) fn read(header: Header, bytes: &[u8]) -> Result<SavedModel> {
    let version = header.version.unwrap_or_default();
    ensure!(version.as_u64() >= Some(VERSION), ModelFile, "{version} is not a format version");
    ensure!(
        version == VERSION,
        ModelFile,
        "its format version is {version}, but this release reads version {VERSION}; upgrade Glasswood"
    );
    read_current(bytes)
}

pub(super) fn read_current(bytes: &[u8]) -> Result<SavedModel> {
    let Document { attributes, schema, boosted_trees, ebm, .. } = parse(bytes)?;
    let SavedSchema { names, kinds, missing, convention } = schema;
    let schema =
        Schema { missing: missing.map(|marker| marker.0), ..Schema::new(names, kinds, convention) };
    match (boosted_trees, ebm) {
        (Some(forest), None) => {
            Ok(SavedModel::Forest(forest.restore(schema, bytes.len())?.with_attributes(attributes)))
        }
        (None, Some(ebm)) => {
            Ok(SavedModel::Ebm(ebm.restore(schema, bytes.len())?.with_attributes(attributes)))
        }
        _ => Err(Error::ModelFile("it must have one of boosted_trees and ebm".to_owned())),
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        let kind = if error.is_data() {
            "its content is wrong"
        } else {
            "it is cut short or not JSON in UTF-8"
        };
        Error::ModelFile(format!("{kind}: {error}"))
    })
}

/// Restores each of a file's parts, on all threads if they are worth it.
pub(super) fn restore_each<Saved: Send, Part: Send>(
    (what, saved): (&str, Vec<Saved>),
    file_size: usize,
    restore: impl Fn(Saved) -> Result<Part, String> + Sync,
) -> Result<Vec<Part>> {
    let restore =
        |(at, saved)| restore(saved).map_err(|why| Error::ModelFile(format!("{what} {at}: {why}")));
    if file_size < MIN_PARALLEL_BYTES {
        return saved.into_iter().enumerate().map(restore).collect();
    }
    // The first fault is named, whichever is found first.
    let all =
        || Vec::from_par_iter(saved.into_par_iter().enumerate().map(restore)).into_iter().collect();
    sharing_threads(0, all)
}
