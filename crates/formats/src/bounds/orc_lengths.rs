//! The lengths of an ORC column's texts or lists, in either run-length encoding. The library reserves room for
//! whatever they claim, and keeps its own decoder private.

use super::{unzigzag, varint};

/// Decodes a run at a time.
pub(crate) struct Lengths<'a> {
    bytes: &'a [u8],
    is_version_2: bool,
}

/// The bits of each number, by the five-bit code of a header.
fn width(code: u8) -> usize {
    match code & 31 {
        code @ ..24 => usize::from(code) + 1,
        code => [26, 28, 30, 32, 40, 48, 56, 64][usize::from(code) - 24],
    }
}

impl<'a> Lengths<'a> {
    pub(crate) fn new(bytes: &'a [u8], is_version_2: bool) -> Self {
        Self { bytes, is_version_2 }
    }

    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    /// So many numbers of so many bits, the highest bit first.
    fn packed(&mut self, count: usize, bits: usize) -> Option<Vec<u64>> {
        let mut bytes = self.bytes.split_off(..(count * bits).div_ceil(8))?.iter();
        let (mut held, mut held_bits) = (0u128, 0);
        let next = |_| {
            while held_bits < bits {
                held = held << 8 | u128::from(*bytes.next()?);
                held_bits += 8;
            }
            held_bits -= bits;
            Some((held >> held_bits & ((1 << bits) - 1)) as u64)
        };
        (0..count).map(next).collect()
    }

    fn stepping(first: u64, step: i64, count: usize) -> Option<Vec<u64>> {
        (0..count as i64)
            .map(|at| first.checked_add_signed(step.checked_mul(at)?))
            .collect()
    }

    fn run_1(&mut self, header: u8) -> Option<Vec<u64>> {
        if header >= 0x80 {
            return (0..256 - usize::from(header))
                .map(|_| varint(&mut self.bytes))
                .collect();
        }
        let step = self.byte()? as i8;
        Self::stepping(varint(&mut self.bytes)?, step.into(), usize::from(header) + 3)
    }

    fn run_2(&mut self, header: u8) -> Option<Vec<u64>> {
        if header >> 6 == 0 {
            let repeated = self.packed(1, 8 * (usize::from(header >> 3) + 1))?;
            return Some(repeated.repeat(usize::from(header & 7) + 3));
        }
        let count = (usize::from(header & 1) << 8 | usize::from(self.byte()?)) + 1;
        let code = header >> 1 & 31;
        match header >> 6 {
            1 => self.packed(count, width(code)),
            2 => self.patched(count, width(code)),
            _ => self.deltas(count, code),
        }
    }

    /// Small differences from a base, and a list of the high bits of the few that are large.
    fn patched(&mut self, count: usize, bits: usize) -> Option<Vec<u64>> {
        let [third, fourth] = [self.byte()?, self.byte()?];
        let base_bits = 8 * (usize::from(third >> 5) + 1);
        let patch_bits = width(third);
        let entry_bits = patch_bits + usize::from(fourth >> 5) + 1;
        let base = self.packed(1, base_bits)?[0];
        let mut numbers = self.packed(count, bits)?;
        let mut at = 0;
        for entry in self.packed(
            usize::from(fourth & 31),
            (0..32).map(width).find(|own| *own >= entry_bits)?,
        )? {
            at += (entry >> patch_bits) as usize;
            *numbers.get_mut(at)? |= (entry & ((1 << patch_bits) - 1)).checked_shl(bits as u32)?;
        }
        numbers.into_iter().map(|number| number.checked_add(base)).collect()
    }

    fn deltas(&mut self, count: usize, code: u8) -> Option<Vec<u64>> {
        let first = varint(&mut self.bytes)?;
        let step = unzigzag(varint(&mut self.bytes)?);
        if code == 0 {
            return Self::stepping(first, step, count);
        }
        let mut numbers = Self::stepping(first, step, 2)?;
        for delta in self.packed(count.checked_sub(2)?, width(code))? {
            let last = *numbers.last()?;
            numbers.push(if step < 0 {
                last.checked_sub(delta)
            } else {
                last.checked_add(delta)
            }?);
        }
        Some(numbers)
    }
}

impl Iterator for Lengths<'_> {
    /// `None` for a run that is cut short, or that no writer could have made.
    type Item = Option<Vec<u64>>;

    fn next(&mut self) -> Option<Self::Item> {
        let header = self.byte()?;
        Some(if self.is_version_2 {
            self.run_2(header)
        } else {
            self.run_1(header)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8], is_version_2: bool) -> Option<Vec<u64>> {
        Some(Lengths::new(bytes, is_version_2).collect::<Option<Vec<_>>>()?.concat())
    }

    #[test]
    fn each_kind_of_run_is_decoded() {
        assert_eq!(
            decode(&[0x01, 0xff, 0x09, 0xfe, 0x02, 0x81, 0x01], false).unwrap(),
            [9, 8, 7, 6, 2, 129]
        );
        assert_eq!(decode(&[0x09, 0x01, 0x02], true).unwrap(), [258; 4]);
        assert_eq!(decode(&[0x46, 0x02, 0x3a, 0x70], true).unwrap(), [3, 10, 7]);
        assert_eq!(decode(&[0xc0, 0x02, 0x05, 0x04], true).unwrap(), [5, 7, 9]);
        assert_eq!(decode(&[0xc6, 0x03, 0x14, 0x03, 0x15], true).unwrap(), [20, 18, 17, 12]);
        // A base of 10, four bits each, and a patch of 3 for the second.
        assert_eq!(
            decode(&[0x86, 0x01, 0x03, 0x61, 0x0a, 0x12, 0x13], true).unwrap(),
            [11, 60]
        );
    }

    #[test]
    fn a_cut_run_is_refused() {
        assert_eq!(decode(&[0x46, 0x02, 0x3a], true), None);
        assert_eq!(decode(&[0xfe, 0x02], false), None);
    }
}
