//! Picks an event's table, by looking up single fields.

use std::borrow::Cow;

use metricsd_schemas::declaration::{Declarations, FieldPath};
use metricsd_schemas::names::BadType;

use crate::json::{self, Scanner};

/// An event that lacks the fields to tell its kind stays in the table named after its type.
pub(super) fn table<'a>(
    declarations: &'a Declarations,
    event_type: &'a str,
    json: &[u8],
) -> Result<Cow<'a, str>, BadType> {
    let Some(declaration) = declarations.get(event_type).filter(|_| Scanner::new(json).peek() == b'{') else {
        return Ok(event_type.into());
    };
    if let Some(split) = &declaration.split {
        let Some(mut scanner) = field(json, split, &declaration.common.unwrap) else {
            return Ok(event_type.into());
        };
        let start = scanner.at;
        let kind = match scanner.peek() {
            b'{' | b'[' => None,
            b'"' => json::unescape(&json[start..]),
            _ => scanner.skip(0).ok().map(|()| json[start..scanner.at].into()),
        };
        let Some(kind) = kind else { return Ok(event_type.into()) };
        return declaration.split_table(event_type, &String::from_utf8_lossy(&kind)).map(Cow::Owned);
    }
    let mut tables = declaration.tables.iter();
    let first = tables
        .find(|(_, rules)| rules.has.as_ref().is_none_or(|has| field(json, has, &rules.unwrap).is_some()));
    Ok(first.map_or(event_type, |(name, _)| name).into())
}

/// A scanner at the field's value, if that is there and not null.
fn field<'a>(json: &'a [u8], path: &FieldPath, unwrap: &[String]) -> Option<Scanner<'a>> {
    // Searching for the key is many times faster than scanning a large event that lacks it.
    let plain_key =
        path.0.last().filter(|key| json.len() > 8192 && key.bytes().all(|b| b.is_ascii_alphanumeric()));
    if plain_key.is_some_and(|key| memchr::memmem::find(json, format!("\"{key}\"").as_bytes()).is_none()) {
        return None;
    }
    search(Scanner::new(json), &path.0, unwrap)
}

fn search<'a>(mut scanner: Scanner<'a>, path: &[String], unwrap: &[String]) -> Option<Scanner<'a>> {
    let Some((wanted, rest)) = path.split_first() else { return (scanner.peek() != b'n').then_some(scanner) };
    let mut more = scanner.open(b'{', b'}').ok()?;
    while more {
        let key = json::unescape(&scanner.text[scanner.key().ok()?]).unwrap_or_default();
        let inner_path = if *key == *wanted.as_bytes() {
            Some(rest)
        } else {
            unwrap.iter().any(|wrapper| *key == *wrapper.as_bytes()).then_some(path)
        };
        if let Some(found) = inner_path.and_then(|path| search(scanner.clone(), path, &[])) {
            return Some(found);
        }
        scanner.skip(1).ok()?;
        more = scanner.more(b'}').ok()?;
    }
    None
}
