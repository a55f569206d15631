//! Compresses what is stored with zlib, whose checksum also shows damage that the database does not notice.

use std::io::{BufWriter, Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Result};

/// Nothing that deflake writes unpacks to more than this.
const LARGEST: u64 = 1 << 30;

pub fn pack(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory succeeds")
}

pub fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(packed)
        .take(LARGEST)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::Damaged(error.to_string()))?;
    Ok(bytes)
}

pub fn pack_json(value: &impl Serialize) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    serde_json::to_writer(BufWriter::new(&mut encoder), value).expect("plain data");
    encoder.finish().expect("writing to memory succeeds")
}

pub fn unpack_json<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    serde_json::from_slice(&unpack(packed)?).map_err(|error| Error::Damaged(error.to_string()))
}
