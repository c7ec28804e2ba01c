//! The lake's own JSON, which starts with the version of its format.

use bytes::Bytes;
use metricsd_schemas::compression::zstd_with_checksum;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The format of entries, floors, snapshots and index objects.
pub(crate) const VERSION: u32 = 2;

const OTHER_VERSION: &str = "it has format version";

impl Error {
    /// The object that is missing or damaged. One that a later release wrote is neither.
    pub(crate) fn damaged_key(&self) -> Option<&str> {
        match self {
            Self::Unreadable { key, cause } if !cause.starts_with(OTHER_VERSION) => Some(key),
            _ => None,
        }
    }

    /// For a caller that goes on after damage, and after nothing else.
    pub(crate) fn into_damaged_key(self) -> Result<String> {
        self.damaged_key().map(str::to_owned).ok_or(self)
    }
}

#[derive(Serialize, Deserialize)]
struct Wrapped<T> {
    version: u32,
    content: T,
}

/// The stored form of an index object or a snapshot.
pub(crate) fn encode(content: &impl Serialize) -> Bytes {
    let json = serde_json::to_vec(&Wrapped { version: VERSION, content }).expect("plain data");
    zstd_with_checksum(&json).into()
}

/// JSON of a version that this release reads.
pub(crate) struct Document<'a> {
    key: &'a str,
    json: Bytes,
    pub version: u32,
}

impl<'a> Document<'a> {
    /// Reads the version first, so that a later format is named as such and not as a syntax error.
    pub fn new(key: &'a str, json: Bytes) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        // As the lake writes it, which saves a pass over the whole.
        let is_at_start = |version: &u32| json.starts_with(format!("{{\"version\":{version},").as_bytes());
        let version = match (1..=VERSION).find(is_at_start) {
            Some(version) => version,
            None => serde_json::from_slice::<Head>(&json).map_err(|e| Error::unreadable(key, e))?.version,
        };
        if !(1..=VERSION).contains(&version) {
            let cause = format!("{OTHER_VERSION} {version}; this release reads 1 to {VERSION}");
            return Err(Error::unreadable(key, cause));
        }
        Ok(Self { key, json, version })
    }

    /// Of what [`encode`] made.
    pub fn decompressed(key: &'a str, bytes: &[u8]) -> Result<Self> {
        let json = zstd::decode_all(bytes).map_err(|error| Error::unreadable(key, error))?;
        Self::new(key, json.into())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.json).map_err(|error| Error::unreadable(self.key, error))
    }

    /// What was given to [`encode`].
    pub fn content<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse::<Wrapped<T>>().map(|wrapped| wrapped.content)
    }

    pub fn bytes(&self) -> usize {
        self.json.len()
    }
}
