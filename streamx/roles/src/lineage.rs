//! The base columns behind a value.

use std::rc::Rc;

/// An interned name.
pub type Name = u32;
/// One FROM item or scan. Two for the same table are a self-join.
pub type Item = usize;

/// A base column. It has no table if that is not certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BaseColumn {
    pub table: Option<Name>,
    pub column: Name,
}

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    pub sources: Rc<[BaseColumn]>,
    /// The value is theirs unchanged, so a test of it is a test of them.
    pub bare: bool,
    /// It has passed a LIMIT or a window, beneath which no engine may move a test of it.
    pub fenced: bool,
}

impl Lineage {
    pub fn of(table: Option<Name>, column: Name) -> Self {
        Lineage { sources: Rc::new([BaseColumn { table, column }]), bare: true, fenced: false }
    }
}

/// A column as an expression names it.
#[derive(Clone, Debug, Default)]
pub struct Reference {
    pub item: Option<Item>,
    pub lineage: Lineage,
}
