//! Any Thrift value. A struct keeps the fields that this program has never heard of.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

use crate::record::{Field, Record};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    /// Text too: the wire does not tell them apart.
    Bytes(Vec<u8>),
    Struct(BTreeMap<i16, Value>),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

impl Value {
    pub fn of(fields: impl IntoIterator<Item = (i16, Self)>) -> Self {
        Self::Struct(fields.into_iter().collect())
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    /// For the binary protocol only, in which a set is laid out as a list and nothing marks an end.
    pub fn read(input: &mut impl TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        if depth > MAX_DEPTH {
            return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, "the reply nests too deeply"));
        }
        Ok(match kind {
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => {
                let mut fields = BTreeMap::new();
                loop {
                    let field = input.read_field_begin()?;
                    if field.field_type == TType::Stop {
                        break Self::Struct(fields);
                    }
                    fields.insert(field.id.unwrap_or(0), Self::read(input, field.field_type, depth + 1)?);
                }
            }
            TType::List | TType::Set => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                let items = (0..size).map(|_| Self::read(input, element_type, depth + 1));
                let collection = if kind == TType::Set { Self::Set } else { Self::List };
                collection(element_type, items.collect::<Result<_, _>>()?)
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let [keys, values] = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::String));
                let pairs = (0..map.size).map(|_| {
                    Ok((Self::read(input, keys, depth + 1)?, Self::read(input, values, depth + 1)?))
                });
                Self::Map(keys, values, pairs.collect::<thrift::Result<_>>()?)
            }
            _ => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::InvalidData,
                    format!("a value of type {kind}"),
                ));
            }
        })
    }

    pub fn write(&self, output: &mut impl TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::I8(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(value) => output.write_bytes(value),
            Self::Struct(fields) => {
                for (&id, value) in fields {
                    let field = TFieldIdentifier { name: None, field_type: value.kind(), id: Some(id) };
                    output.write_field_begin(&field)?;
                    value.write(output)?;
                }
                output.write_field_stop()
            }
            Self::List(kind, items) | Self::Set(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(keys, values, pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*keys, *values, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(output).and_then(|()| value.write(output)))
            }
        }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::I32(number)
    }
}

impl Record for Value {
    fn empty() -> Self {
        Self::of([])
    }

    fn records(items: Vec<Self>) -> Self {
        Self::List(TType::Struct, items)
    }

    fn texts(items: Vec<String>) -> Self {
        Self::List(TType::String, items.into_iter().map(Into::into).collect())
    }

    fn no_properties() -> Self {
        Self::Map(TType::String, TType::String, Vec::new())
    }

    fn field(&self, Field(id, _): Field) -> Option<&Self> {
        if let Self::Struct(fields) = self { fields.get(&id) } else { None }
    }

    fn with(mut self, Field(id, _): Field, value: impl Into<Self>) -> Self {
        if let Self::Struct(fields) = &mut self {
            fields.insert(id, value.into());
        }
        self
    }

    fn text(&self) -> &str {
        if let Self::Bytes(bytes) = self { str::from_utf8(bytes).unwrap_or_default() } else { "" }
    }

    fn items(&self) -> &[Self] {
        if let Self::List(_, items) = self { items } else { &[] }
    }

    fn property(&self, key: &str) -> Option<&str> {
        let Self::Map(.., pairs) = self else { return None };
        pairs.iter().find(|(name, _)| name.text() == key).map(|(_, value)| value.text())
    }

    fn with_property(mut self, key: &str, value: &str) -> Self {
        if let Self::Map(.., pairs) = &mut self {
            pairs.retain(|(name, _)| name.text() != key);
            pairs.push((key.into(), value.into()));
        }
        self
    }
}
