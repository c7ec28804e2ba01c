//! What a name can refer to. A column gets a table only if no other could have it.

use std::rc::Rc;

use crate::lineage::{Item, Lineage, Name, Reference};
use crate::tally::Tally;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Option<Name>,
    pub lineage: Lineage,
}

impl Column {
    pub fn new(name: Name, lineage: Lineage) -> Self {
        Column { name: Some(name), lineage }
    }
}

/// Where columns that we have not heard of may come from: a base table, or something unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Open {
    pub table: Option<Name>,
    /// The event lists columns for it, so it would have listed one that the query names.
    pub listed: bool,
}

pub const UNKNOWN: Open = Open { table: None, listed: false };

/// A table, or the result of a query.
#[derive(Clone, Debug, Default)]
pub struct Relation {
    /// In their true order only if nothing is open.
    pub columns: Vec<Column>,
    pub open: Vec<Open>,
    pub filtered: bool,
}

impl Relation {
    pub fn unknown() -> Self {
        Relation { open: vec![UNKNOWN], ..Relation::default() }
    }

    /// The relation under an alias's list of columns.
    pub fn renamed(&self, names: impl Iterator<Item = Name>) -> Relation {
        let made_up = self.open == [UNKNOWN] && self.columns.is_empty();
        let column = |(at, name): (usize, Name)| match self.columns.get(at) {
            Some(column) if self.open.is_empty() => Column::new(name, column.lineage.clone()),
            _ if made_up => Column::new(name, Lineage::default()),
            _ => Column::new(name, Lineage::of(None, name)),
        };
        Relation {
            columns: names.enumerate().map(column).collect(),
            open: Vec::new(),
            filtered: self.filtered,
        }
    }

    /// A set operation. Events do not give the order of a table's columns, so under a star they match by name.
    pub fn union(branches: &[Relation], tally: &mut Tally) -> Relation {
        if !tally.spend(branches[0].columns.len().saturating_mul(branches.len())) {
            return Relation::unknown();
        }
        let mut union = branches[0].clone();
        for (at, column) in union.columns.iter_mut().enumerate() {
            let mut parts = Vec::new();
            for branch in branches {
                let found = if branches[0].open.is_empty() && branch.open.is_empty() {
                    branch.columns.get(at)
                } else if tally.spend(branch.columns.len()) {
                    branch.columns.iter().find(|other| other.name.is_some() && other.name == column.name)
                } else {
                    break;
                };
                let lost = column.name.filter(|_| branch.open.iter().any(|open| open.table.is_some()));
                parts.extend(
                    found.map(|found| found.lineage.clone()).or(lost.map(|name| Lineage::of(None, name))),
                );
            }
            column.lineage = tally.merge(&parts, true);
        }
        union.filtered = branches.iter().all(|branch| branch.filtered);
        union
    }
}

/// One item of a FROM clause.
pub struct Entry {
    pub item: Item,
    /// Its alias, or else its name in full as far as that is known.
    pub qualifier: Vec<Name>,
    pub relation: Rc<Relation>,
}

#[derive(Default)]
pub struct Scope {
    pub entries: Vec<Entry>,
    /// The columns of USING, each of which stands for both sides'.
    pub merged: Vec<(Name, Reference)>,
}

impl Scope {
    /// The entry that a qualifier names. A qualifier may have more parts than the FROM clause wrote.
    pub fn entry(&self, qualifier: &[Name]) -> Option<&Entry> {
        let exact = self.entries.iter().find(|entry| entry.qualifier.ends_with(qualifier));
        exact.or_else(|| {
            self.entries
                .iter()
                .find(|entry| !entry.qualifier.is_empty() && qualifier.ends_with(&entry.qualifier))
        })
    }

    pub fn known(&self, name: Name, tally: &mut Tally) -> Option<Reference> {
        match self.merged.iter().rev().find(|(merged, _)| *merged == name) {
            Some((_, reference)) => Some(reference.clone()),
            None => known(&self.entries, name, tally),
        }
    }
}

pub fn unresolved(name: Name) -> Reference {
    Reference { item: None, lineage: Lineage::of(None, name) }
}

/// The column, if some entry is known to have it. Were another to have it too, the query would have failed.
fn known(entries: &[Entry], name: Name, tally: &mut Tally) -> Option<Reference> {
    let mut found: Option<Reference> = None;
    for entry in entries {
        if !tally.spend(1 + (entry.relation.columns.len() + entry.relation.open.len()) / 16) {
            break;
        }
        for column in entry.relation.columns.iter().filter(|column| column.name == Some(name)) {
            if found.as_ref().is_some_and(|first| first.lineage.sources != column.lineage.sources) {
                return Some(unresolved(name));
            }
            found = Some(Reference { item: Some(entry.item), lineage: column.lineage.clone() });
        }
    }
    found
}

/// The column, if just one table could have it.
fn by_elimination<'a>(entries: impl Iterator<Item = &'a Entry>, name: Name) -> Reference {
    let mut open = entries.flat_map(|entry| entry.relation.open.iter().map(|open| (entry.item, open.table)));
    match open.next() {
        Some((item, table)) if open.all(|other| other.1 == table) => {
            Reference { item: Some(item), lineage: Lineage::of(table, name) }
        }
        _ => unresolved(name),
    }
}

/// A column that must be in one of `entries`.
pub fn among(entries: &[Entry], name: Name, tally: &mut Tally) -> Reference {
    known(entries, name, tally).unwrap_or_else(|| by_elimination(entries.iter(), name))
}

/// An unqualified column. The innermost scope is the last.
pub fn resolve(scopes: &[Scope], name: Name, tally: &mut Tally) -> Reference {
    for (depth, scope) in scopes.iter().enumerate().rev() {
        let Some(found) = scope.known(name, tally) else { continue };
        let inner = scopes[depth + 1..].iter().flat_map(|scope| &scope.entries);
        let mut open = inner.flat_map(|entry| &entry.relation.open);
        return if open.all(|open| open.listed) { found } else { unresolved(name) };
    }
    by_elimination(scopes.iter().rev().flat_map(|scope| &scope.entries), name)
}
