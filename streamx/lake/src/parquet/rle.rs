//! Parquet's hybrid of run lengths and bit packing, for dictionary indexes and definition levels.
//!
//! A run starts with a varint. An even one is twice the count of one repeated value. An odd one is one more
//! than twice a count of groups, each of eight packed values.

use arrow_buffer::BooleanBuffer;

/// What a header of one byte counts, and so what every reader has met.
const MOST_GROUPS: usize = 63;

pub(super) fn write_indexes(indexes: &[u32], width: usize, out: &mut Vec<u8>) {
    let starts_run = |rest: &[u32]| {
        rest.first_chunk::<8>()
            .is_some_and(|group| group.iter().fold(0, |odd, at| odd | (at ^ group[0])) == 0)
    };
    let mut rest = indexes;
    while let Some(&first) = rest.first() {
        let mut count = 8;
        if starts_run(rest) {
            while starts_run(&rest[count..]) && rest[count] == first {
                count += 8;
            }
            count += rest[count..].iter().take_while(|&&index| index == first).count();
            write_run(first, count, width, out);
        } else {
            while count < rest.len().min(8 * MOST_GROUPS) && !starts_run(&rest[count..]) {
                count += 8;
            }
            count = count.min(rest.len());
            write_packed(&rest[..count], width, out);
        }
        rest = &rest[count..];
    }
}

/// Level 1 for each row that has a value.
pub(super) fn write_levels(present: &BooleanBuffer, out: &mut Vec<u8>) {
    let words = Vec::from_iter(present.bit_chunks().iter_padded().take(present.len().div_ceil(64)));
    let is_uniform = |word: u64| word == 0 || word == u64::MAX;
    let mut rows_left = present.len();
    for run in words.chunk_by(|&one, &other| one == other && is_uniform(one)) {
        let count = rows_left.min(64 * run.len());
        if is_uniform(run[0]) {
            write_run(run[0] as u32 & 1, count, 1, out);
        } else {
            out.push((count.div_ceil(8) << 1 | 1) as u8);
            out.extend_from_slice(&run[0].to_le_bytes()[..count.div_ceil(8)]);
        }
        rows_left -= count;
    }
}

pub(super) fn write_run(value: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    let mut header = count << 1;
    while header >= 0x80 {
        out.push(header as u8 | 0x80);
        header >>= 7;
    }
    out.push(header as u8);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

fn write_packed(values: &[u32], width: usize, out: &mut Vec<u8>) {
    let groups = values.len().div_ceil(8);
    out.push((groups << 1 | 1) as u8);
    let mut at = out.len();
    let end = at + groups * width;
    // Whole words are stored, so there is room for some past the end.
    out.resize(end + 32, 0);
    let mut pack = |group: &[u32; 8]| {
        pack_group(group, width, &mut out[at..]);
        at += width;
    };
    let (whole, rest) = values.as_chunks();
    whole.iter().for_each(&mut pack);
    if !rest.is_empty() {
        pack(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
    }
    out.truncate(end);
}

/// Eight values fill `width` bytes. It may overwrite 32.
#[inline]
fn pack_group(group: &[u32; 8], width: usize, out: &mut [u8]) {
    let pair = |at: usize| u64::from(group[at]) | u64::from(group[at + 1]) << width;
    let four = |at: usize| u128::from(pair(at)) | u128::from(pair(at + 2)) << (2 * width);
    let (low, high) = (four(0), four(4));
    // Four values end in the middle of a byte if the width is odd.
    let middle = width / 2;
    let odd_bits = width % 2 * 4;
    let shared = if odd_bits > 0 { low >> (8 * middle) } else { 0 };
    out[..16].copy_from_slice(&low.to_le_bytes());
    out[middle..middle + 16].copy_from_slice(&(shared | high << odd_bits).to_le_bytes());
}

/// Appends `count` values. `None` if the bytes end before them.
pub(super) fn read(mut bytes: &[u8], width: usize, count: usize, out: &mut Vec<u32>) -> Option<()> {
    let end = out.len() + count;
    let mask = u32::try_from(1_u64.checked_shl(width as u32)? - 1).ok()?;
    while out.len() < end {
        let header = read_varint(&mut bytes)?;
        let wanted = end - out.len();
        if header & 1 == 0 {
            let value = word_at(bytes.split_off(..width.div_ceil(8))?, 0) as u32;
            out.resize(out.len() + wanted.min(header >> 1), value);
        } else {
            let packed = bytes;
            bytes = bytes.get((header >> 1) * width..)?;
            let starts = (0..wanted.min(8 * (header >> 1))).map(|at| at * width);
            out.extend(starts.map(|bit| (word_at(packed, bit / 8) >> (bit % 8)) as u32 & mask));
        }
    }
    Some(())
}

/// Whether the first `count` levels are one run of ones.
pub(super) fn are_all_present(mut levels: &[u8], count: usize) -> bool {
    read_varint(&mut levels) == Some(count << 1) && levels == [1]
}

/// With zeros past the end.
#[inline]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    match bytes[at..].first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes[at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

fn read_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(random: &mut fastrand::Rng, width: usize) -> Vec<u32> {
        let mut values = Vec::new();
        let longest = [1, 12, 300][random.usize(..3)];
        for _ in 0..random.usize(..700) {
            values.resize(values.len() + random.usize(1..=longest), random.u64(..1 << width) as u32);
        }
        values
    }

    fn read_back(bytes: &[u8], width: usize, count: usize) -> Option<Vec<u32>> {
        let mut values = Vec::new();
        read(bytes, width, count, &mut values).map(|()| values)
    }

    #[test]
    fn indexes_of_every_width_read_back_and_a_cut_run_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in (1..=32).cycle().take(100) {
            let indexes = runs(&mut random, width);
            let mut bytes = Vec::new();
            write_indexes(&indexes, width, &mut bytes);
            assert_eq!(read_back(&bytes, width, indexes.len()).unwrap(), indexes);
            if bytes.pop().is_some() {
                assert_eq!(read_back(&bytes, width, indexes.len()), None);
            }
        }
    }

    #[test]
    fn levels_read_back_from_any_row() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let levels = runs(&mut random, 1);
            let first = random.usize(..=levels.len());
            let present = BooleanBuffer::from_iter(levels.iter().map(|&level| level == 1));
            let mut bytes = Vec::new();
            write_levels(&present.slice(first, levels.len() - first), &mut bytes);
            assert_eq!(read_back(&bytes, 1, levels.len() - first).unwrap(), levels[first..]);
        }
    }
}
