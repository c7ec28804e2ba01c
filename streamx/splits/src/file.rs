//! What the planner knows of a file, in 64 bytes with nothing on the heap.

use streamx_lake::DataFile;
use streamx_lake::layout::Hour;

/// Of a name's 44 digits, those before its dash.
const LEADING_DIGITS: usize = 12;
const DIGITS: &[u8; 16] = b"0123456789abcdef";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    /// As [`streamx_lake::layout::object_name`] makes them, two digits a byte.
    Packed([u8; 22]),
    Other(Box<str>),
}

impl Name {
    pub fn new(name: &str) -> Self {
        pack(name).map_or_else(|| Self::Other(name.into()), Self::Packed)
    }

    /// Spells it out without allocating.
    pub fn with_text<T>(&self, visit: impl FnOnce(&str) -> T) -> T {
        let bytes = match self {
            Self::Packed(bytes) => bytes,
            Self::Other(name) => return visit(name),
        };
        let digits = bytes.map(|byte| [byte >> 4, byte & 15].map(|half| DIGITS[half as usize]));
        let (leading, random) = digits.as_flattened().split_at(LEADING_DIGITS);
        let mut text = [b'-'; 45];
        text[..LEADING_DIGITS].copy_from_slice(leading);
        text[LEADING_DIGITS + 1..].copy_from_slice(random);
        visit(str::from_utf8(&text).expect("digits are ASCII"))
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Packed(bytes) => bytes,
            Self::Other(name) => name.as_bytes(),
        }
    }
}

fn pack(name: &str) -> Option<[u8; 22]> {
    let (leading, random) = name.split_once('-')?;
    let mut packed = [0; 22];
    if leading.len() != LEADING_DIGITS || name.len() != 2 * packed.len() + 1 {
        return None;
    }
    for (index, digit) in leading.bytes().chain(random.bytes()).enumerate() {
        let value = char::from(digit).to_digit(16).filter(|_| !digit.is_ascii_uppercase())?;
        packed[index / 2] = packed[index / 2] << 4 | value as u8;
    }
    Some(packed)
}

/// Files sort by hour, then by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct File {
    pub hour: Hour,
    pub name: Name,
    pub rows: u64,
    pub bytes: u64,
    pub oldest: i64,
    pub newest: i64,
}

const _: () = assert!(size_of::<File>() <= 64);

impl File {
    pub fn of(file: &DataFile) -> Self {
        let &DataFile { hour, rows, bytes, oldest_event: oldest, newest_event: newest, .. } = file;
        Self { hour, name: Name::new(&file.name), rows, bytes, oldest, newest }
    }

    /// Enough to open it by. The checksum is not kept.
    pub fn described(&self) -> DataFile {
        let &Self { hour, rows, bytes, oldest: oldest_event, newest: newest_event, .. } = self;
        let name = self.name.with_text(str::to_owned);
        DataFile { name, hour, rows, bytes, oldest_event, newest_event, ..DataFile::default() }
    }
}

#[cfg(test)]
mod tests {
    use streamx_lake::layout::object_name;

    use super::*;

    #[test]
    fn every_name_comes_back_and_the_usual_ones_are_packed() {
        let usual =
            [object_name(0, 0), object_name(999_999_999_999, u128::MAX), object_name(17, 0xabc << 70)];
        let others = [usual[1].to_uppercase(), object_name(u64::MAX, 1), "7-x".into(), "é".repeat(6) + "-"];
        for name in usual.iter().chain(&others) {
            assert_eq!(Name::new(name).with_text(str::to_owned), *name);
            assert_eq!(matches!(Name::new(name), Name::Packed(_)), usual.contains(name));
        }
    }
}
