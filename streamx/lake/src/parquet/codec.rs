//! Compresses pages. A context costs more to make than a small page does to compress, so it is kept.

use std::io;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::Result;

#[derive(Default)]
pub(super) struct Compressor {
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn compress(&mut self, compression: Compression, page: &[u8]) -> Result<Bytes> {
        let compressed = match compression {
            Compression::UNCOMPRESSED => page.to_vec(),
            Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(page)?,
            _ => match &mut self.zstd {
                Some(zstd) => zstd.compress(page)?,
                none => none.insert(zstd::bulk::Compressor::new(1)?).compress(page)?,
            },
        };
        Ok(compressed.into())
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
            size.ok_or_else(|| io::Error::other("a page is not a zstd frame of known size"))? as usize
        }
    })
}
