//! Compresses pages. A context costs more to make than a small page does to compress, so it is kept.

use std::io;

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use zstd::zstd_safe::CParameter;

const FAR_WINDOW_BITS: u32 = 22;
const FAR_HASH_BITS: u32 = 17;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Codec {
    None,
    Snappy,
    Zstd,
    /// For values so long that few of them fit in the usual window. It costs little time, but more memory.
    ZstdFar,
}

impl Codec {
    pub fn compression(self) -> Compression {
        match self {
            Self::None => Compression::UNCOMPRESSED,
            Self::Snappy => Compression::SNAPPY,
            Self::Zstd | Self::ZstdFar => Compression::ZSTD(ZstdLevel::default()),
        }
    }

    /// Of a page before it is compressed, unless one value is more.
    pub fn page_bytes(self) -> usize {
        if self == Self::ZstdFar { 1 << FAR_WINDOW_BITS } else { 1 << 20 }
    }
}

#[derive(Default)]
pub(super) struct Compressor {
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn compress(&mut self, codec: Codec, page: &[u8]) -> Result<Bytes> {
        let compressed = match codec {
            Codec::None => page.to_vec(),
            Codec::Snappy => snap::raw::Encoder::new().compress_vec(page)?,
            // Zero leaves a size to the level.
            Codec::Zstd => self.zstd(0, 0)?.compress(page)?,
            Codec::ZstdFar => self.zstd(FAR_WINDOW_BITS, FAR_HASH_BITS)?.compress(page)?,
        };
        Ok(compressed.into())
    }

    fn zstd(&mut self, window_bits: u32, hash_bits: u32) -> Result<&mut zstd::bulk::Compressor<'static>> {
        let zstd = match &mut self.zstd {
            Some(zstd) => zstd,
            none => none.insert(zstd::bulk::Compressor::new(1)?),
        };
        zstd.set_parameter(CParameter::WindowLog(window_bits))?;
        zstd.set_parameter(CParameter::HashLog(hash_bits))?;
        Ok(zstd)
    }
}

#[derive(Default)]
pub(crate) struct Decompressor {
    zstd: zstd::bulk::Decompressor<'static>,
}

impl Decompressor {
    pub(super) fn decompress(&mut self, compression: Compression, page: &Bytes) -> Result<Bytes> {
        Ok(match compression {
            Compression::UNCOMPRESSED => page.clone(),
            Compression::SNAPPY => snap::raw::Decoder::new().decompress_vec(page)?.into(),
            _ => self.zstd.decompress(page, plain_size(compression, page)?)?.into(),
        })
    }
}

pub(super) fn plain_size(compression: Compression, page: &[u8]) -> Result<usize> {
    Ok(match compression {
        Compression::UNCOMPRESSED => page.len(),
        Compression::SNAPPY => snap::raw::decompress_len(page)?,
        _ => {
            let size = zstd::zstd_safe::get_frame_content_size(page).ok().flatten();
            let size = size.and_then(|size| i32::try_from(size).ok());
            size.ok_or_else(|| io::Error::other("a page is not a zstd frame of known size"))? as usize
        }
    })
}
