//! The stored form of this crate's notes: a version byte, then MessagePack, parts of it compressed.

use bytes::Bytes;
use metricsd_schemas::compression::zstd_with_checksum;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use streamx_lake::{Error, Result};

/// That of every note but the progress.
const VERSION: u8 = 1;

/// Bytes that MessagePack holds as they are.
#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(crate) struct Binary<'a>(pub &'a [u8]);

impl Serialize for Binary<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'a> Binary<'a> {
    pub fn decode<T: Deserialize<'a>>(self) -> Result<T> {
        decode(self.0)
    }
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    let cause = format!("{cause}; `streamx usage update --rebuild` derives everything again");
    Error::Unreadable { key: "a note of the usage statistics".into(), cause }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("plain data")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(damaged)
}

pub(crate) fn compress(value: &impl Serialize) -> Vec<u8> {
    zstd_with_checksum(&encode(value))
}

/// A note of sections that are compressed apart, so that a reader pays only for its own.
pub(crate) fn note(sections: &[Vec<u8>]) -> Bytes {
    note_of_version(VERSION, sections)
}

pub(crate) fn note_of_version(version: u8, sections: &[Vec<u8>]) -> Bytes {
    let sections = Vec::from_iter(sections.iter().map(|section| Binary(section)));
    [vec![version], encode(&sections)].concat().into()
}

/// One section of a note, ready for [`decode`].
pub(crate) fn section(note: &[u8], place: usize) -> Result<Vec<u8>> {
    section_of_version(VERSION, note, place)
}

pub(crate) fn section_of_version(known: u8, note: &[u8], place: usize) -> Result<Vec<u8>> {
    let (&version, rest) = note.split_first().ok_or_else(|| damaged("it is empty"))?;
    if version != known {
        return Err(damaged(format!("it has format version {version}, and this release reads {known}")));
    }
    let sections: Vec<Binary<'_>> = decode(rest)?;
    let Binary(section) = sections.get(place).ok_or_else(|| damaged("it lacks a section"))?;
    let size = zstd::zstd_safe::get_frame_content_size(section).ok().flatten().filter(|&size| size < 1 << 31);
    zstd::bulk::decompress(section, size.ok_or_else(|| damaged("a section has no size"))? as usize)
        .map_err(damaged)
}

/// A note of one section.
pub(crate) fn pack(value: &impl Serialize) -> Bytes {
    note(&[compress(value)])
}

pub(crate) fn unpack<T: DeserializeOwned>(note: &[u8]) -> Result<T> {
    decode(&section(note, 0)?)
}
