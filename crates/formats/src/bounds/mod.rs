//! Checks what the Parquet, ORC and Avro libraries take on trust. A panic of theirs is caught, but a stack overflow
//! or a failed allocation ends the process, and an endless loop stalls it.

pub(crate) mod avro;
mod avro_rows;
mod expand;
pub(crate) mod orc;
pub(crate) mod orc_lengths;
pub(crate) mod orc_stripe;
pub(crate) mod parquet;

use gluedrift_core::extent::Limit;
use gluedrift_core::profile::Fault;

/// The most that is decompressed in one piece.
pub(crate) const MAX_BLOCK: usize = 128 << 20;
pub(crate) const TOO_LARGE: Fault = Fault::Unchecked(Limit::Block);
pub(crate) const UNSUPPORTED: Fault = Fault::Unchecked(Limit::Unsupported);
pub(crate) const UNDECODED: Fault = Fault::Unchecked(Limit::Values);
const TOO_DEEP: Fault = Fault::Unchecked(Limit::Depth);

fn crc32(bytes: &[u8]) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum()
}

/// Takes a number that is written seven bits a byte, the lowest first.
#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
