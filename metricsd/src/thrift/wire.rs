//! Reads the values of Thrift's binary and compact protocols from bytes that may not all be there yet.
//!
//! The `thrift` crate blocks on its transport, copies every payload, and allocates whatever length a
//! client claims.

use std::ops::Range;

const MAX_DEPTH: usize = 32;
/// Bounds the work of reading an event again each time more of it arrives.
const MAX_VALUES: u32 = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Protocol {
    #[default]
    Binary,
    Compact,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Bool,
    Byte,
    I16,
    I32,
    I64,
    Double,
    Bytes,
    List,
    Set,
    Map,
    Struct,
    Uuid,
    /// A compact field, whose header is its value.
    BoolField,
}

impl Kind {
    pub fn code(self, protocol: Protocol) -> u8 {
        (1..=16).find(|&code| Self::from_code(code, protocol) == Ok(self)).expect("replies use common kinds")
    }

    #[inline]
    fn from_code(code: u8, protocol: Protocol) -> Result<Self, Stop> {
        use Protocol::{Binary, Compact};
        Ok(match (protocol, code) {
            (Binary, 2) | (Compact, 1 | 2) => Self::Bool,
            (_, 3) => Self::Byte,
            (Binary, 6) | (Compact, 4) => Self::I16,
            (Binary, 8) | (Compact, 5) => Self::I32,
            (Binary, 10) | (Compact, 6) => Self::I64,
            (Binary, 4) | (Compact, 7) => Self::Double,
            (Binary, 11) | (Compact, 8) => Self::Bytes,
            (Binary, 15) | (Compact, 9) => Self::List,
            (Binary, 14) | (Compact, 10) => Self::Set,
            (Binary, 13) | (Compact, 11) => Self::Map,
            (_, 12) => Self::Struct,
            (Binary, 16) | (Compact, 13) => Self::Uuid,
            _ => return Err(Stop::Malformed("a value is of an unknown type")),
        })
    }
}

/// Why reading cannot go on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// More bytes must come: the call is at least this long.
    Needs(usize),
    Malformed(&'static str),
}

pub(super) struct Reader<'a> {
    pub protocol: Protocol,
    bytes: &'a [u8],
    pub at: usize,
    values: u32,
}

impl<'a> Reader<'a> {
    pub fn new(protocol: Protocol, bytes: &'a [u8], at: usize) -> Self {
        Self { protocol, bytes, at, values: 0 }
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<Range<usize>, Stop> {
        let range = self.at..self.at.saturating_add(length);
        if range.end > self.bytes.len() {
            return Err(Stop::Needs(range.end));
        }
        self.at = range.end;
        Ok(range)
    }

    /// Passes `expected` if it comes next.
    #[inline]
    pub fn take_same(&mut self, expected: &[u8]) -> bool {
        self.take(expected.len()).is_ok_and(|range| self.bytes[range] == *expected)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        self.take(N).map(|range| self.bytes[range].try_into().expect("N bytes were taken"))
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Stop> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Stop::Malformed("a number is too long"))
    }

    /// A length, a count or a sequence number.
    #[inline]
    pub fn unsigned(&mut self) -> Result<u32, Stop> {
        match self.protocol {
            Protocol::Binary => self.array().map(u32::from_be_bytes),
            // Some clients widen a negative sequence number to 64 bits.
            Protocol::Compact => self.varint().map(|value| value as u32),
        }
    }

    pub fn i64(&mut self) -> Result<i64, Stop> {
        match self.protocol {
            Protocol::Binary => self.array().map(i64::from_be_bytes),
            Protocol::Compact => self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)),
        }
    }

    /// Where a string or a binary value is.
    #[inline]
    pub fn bytes(&mut self) -> Result<Range<usize>, Stop> {
        let length = self.unsigned()?;
        self.take(length as usize)
    }

    /// The next field's kind, or `None` at the struct's end. `id` goes from the previous field's to its.
    #[inline]
    pub fn field(&mut self, id: &mut i16) -> Result<Option<Kind>, Stop> {
        let [header] = self.array()?;
        if header == 0 {
            return Ok(None);
        }
        if self.protocol == Protocol::Binary {
            *id = i16::from_be_bytes(self.array()?);
            return Kind::from_code(header, self.protocol).map(Some);
        }
        *id = if header >> 4 == 0 { self.i64()? as i16 } else { id.wrapping_add(i16::from(header >> 4)) };
        let kind = Kind::from_code(header & 15, self.protocol)?;
        Ok(Some(if kind == Kind::Bool { Kind::BoolField } else { kind }))
    }

    pub fn list(&mut self) -> Result<(Kind, u32), Stop> {
        let [header] = self.array()?;
        let (code, count) = match (self.protocol, header >> 4) {
            (Protocol::Binary, _) => (header, self.unsigned()?),
            (Protocol::Compact, 15) => (header & 15, self.unsigned()?),
            (Protocol::Compact, count) => (header & 15, count.into()),
        };
        Ok((Kind::from_code(code, self.protocol)?, count))
    }

    /// The kinds of its keys and values, and its size.
    #[inline]
    pub fn map(&mut self) -> Result<([Kind; 2], u32), Stop> {
        let ([key, value], count) = match self.protocol {
            Protocol::Binary => (self.array()?, self.unsigned()?),
            Protocol::Compact => match self.unsigned()? {
                0 => ([0; 2], 0),
                count => (self.array().map(|[both]| [both >> 4, both & 15])?, count),
            },
        };
        if count == 0 {
            return Ok(([Kind::Bytes; 2], 0));
        }
        Ok(([Kind::from_code(key, self.protocol)?, Kind::from_code(value, self.protocol)?], count))
    }

    /// Counts a value against the limit for one reader.
    #[inline]
    pub fn count_value(&mut self) -> Result<(), Stop> {
        self.values += 1;
        if self.values > MAX_VALUES { Err(Stop::Malformed("an event holds too many values")) } else { Ok(()) }
    }

    pub fn skip(&mut self, kind: Kind, depth: usize) -> Result<(), Stop> {
        self.count_value()?;
        if depth > MAX_DEPTH {
            return Err(Stop::Malformed("values nest too deeply"));
        }
        let length = match kind {
            Kind::I16 | Kind::I32 | Kind::I64 if self.protocol == Protocol::Compact => {
                return self.varint().map(drop);
            }
            Kind::BoolField => 0,
            Kind::Bool | Kind::Byte => 1,
            Kind::I16 => 2,
            Kind::I32 => 4,
            Kind::I64 | Kind::Double => 8,
            Kind::Uuid => 16,
            Kind::Bytes => self.unsigned()? as usize,
            Kind::List | Kind::Set => {
                let (item, count) = self.list()?;
                return (0..count).try_for_each(|_| self.skip(item, depth + 1));
            }
            Kind::Map => {
                let (kinds, count) = self.map()?;
                return (0..count).flat_map(|_| kinds).try_for_each(|kind| self.skip(kind, depth + 1));
            }
            Kind::Struct => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
                0
            }
        };
        self.take(length).map(drop)
    }
}
