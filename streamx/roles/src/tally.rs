//! Collects the uses that a walk over SQL or a plan comes upon, and decides which of them can skip data.

use std::ops::Range;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::lineage::{BaseColumn, Item, Lineage, Name, Reference};
use crate::{ColumnUse, Joined, Predicate, Role, Roles, Unanalysed};

/// Steps that one analysis may take. Stars and unions can multiply columns without bound.
const BUDGET: usize = 20_000_000;
/// What keeping a use costs, in steps, so that the budget bounds memory too.
const KEEPING: usize = 40;
/// What a step pays for, of text that is read and of text that is copied into the results.
const BYTES_READ_A_STEP: usize = 8;
const BYTES_COPIED_A_STEP: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Found {
    item: Option<Item>,
    source: Option<BaseColumn>,
    role: Role,
    predicate: Option<Predicate>,
    other: Option<BaseColumn>,
    other_item: Option<Item>,
    prunes: bool,
    /// It leaves a small part of its item's rows.
    narrows: bool,
}

#[derive(Default)]
pub struct Tally {
    ids: HashMap<Rc<str>, Name>,
    names: Vec<Rc<str>>,
    /// By item: whether a test leaves few of its rows, and whether an outer join fills it with nulls.
    filtered: Vec<bool>,
    padded: Vec<bool>,
    found: Vec<Found>,
    spent: usize,
}

impl Tally {
    pub fn name(&mut self, text: &str) -> Name {
        if let Some(&name) = self.ids.get(text) {
            return name;
        }
        let (text, name) = (Rc::<str>::from(text), self.names.len() as Name);
        self.names.push(text.clone());
        self.ids.insert(text, name);
        name
    }

    fn text(&self, name: Name) -> &str {
        &self.names[name as usize]
    }

    /// False once the budget is gone: the walk should then do no more.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.spent = self.spent.saturating_add(steps);
        self.spent <= BUDGET
    }

    pub fn keep(&mut self, count: usize) -> bool {
        self.spend(count.saturating_mul(KEEPING))
    }

    pub fn read(&mut self, bytes: usize) -> bool {
        self.spend(bytes / BYTES_READ_A_STEP)
    }

    /// A name for the results, where a long one may be repeated many times. It is empty once the budget is gone.
    pub fn copy(&mut self, name: Name) -> String {
        let is_paid = self.spend(self.text(name).len() / BYTES_COPIED_A_STEP);
        if is_paid { self.text(name).to_owned() } else { String::new() }
    }

    pub fn item(&mut self, filtered: bool) -> Item {
        self.filtered.push(filtered);
        self.padded.push(false);
        self.filtered.len() - 1
    }

    pub fn next_item(&self) -> Item {
        self.filtered.len()
    }

    pub fn is_filtered(&self, item: Item) -> bool {
        self.filtered[item]
    }

    /// An outer join has made rows of nulls for these items.
    pub fn pad(&mut self, items: Range<Item>) {
        if self.spend(items.len() / 16) {
            self.padded[items].fill(true);
        }
    }

    pub fn merge<'a>(&mut self, parts: impl IntoIterator<Item = &'a Lineage>, mut bare: bool) -> Lineage {
        let (mut sources, mut fenced) = (Vec::new(), false);
        for part in parts {
            if self.spend(1 + 4 * part.sources.len()) && !part.sources.is_empty() {
                bare &= part.bare;
                fenced |= part.fenced;
                sources.extend_from_slice(&part.sources);
            }
        }
        sources.sort_unstable();
        sources.dedup();
        Lineage { sources: sources.into(), bare, fenced }
    }

    /// A dimension or a measure.
    pub fn note(&mut self, lineage: &Lineage, role: Role) {
        if self.keep(lineage.sources.len()) {
            self.found.extend(lineage.sources.iter().map(|&source| Found::new(None, Some(source), role)));
        }
    }

    /// `narrows` says that the test is against constants, and of a kind that few rows pass.
    pub fn filter(
        &mut self,
        tests: &mut Vec<Found>,
        column: &Reference,
        predicate: Predicate,
        narrows: bool,
    ) {
        // This finds the rows without a match, which takes all of the item.
        let is_anti_join = predicate == Predicate::Null && column.item.is_some_and(|item| self.padded[item]);
        let narrows = narrows && !is_anti_join;
        let predicate = if column.lineage.bare { predicate } else { Predicate::Other };
        if self.keep(column.lineage.sources.len()) {
            tests.extend(sources_or_none(column).map(|source| Found {
                predicate: Some(predicate),
                prunes: narrows && predicate != Predicate::Other && !column.lineage.fenced,
                narrows,
                ..Found::new(column.item, source, Role::Filter)
            }));
        }
    }

    pub fn join(&mut self, tests: &mut Vec<Found>, left: &Reference, right: &Reference) {
        if !self.keep(2 * left.lineage.sources.len().max(1) * right.lineage.sources.len().max(1)) {
            return;
        }
        for (this, that) in [(left, right), (right, left)] {
            for &source in this.lineage.sources.iter() {
                tests.extend(sources_or_none(that).map(|other| Found {
                    other,
                    other_item: that.item,
                    prunes: this.lineage.bare && !this.lineage.fenced,
                    ..Found::new(this.item, Some(source), Role::Join)
                }));
            }
        }
    }

    /// The tests from each of `starts` to the next are the branches of an OR. Only what every branch
    /// restricts is restricted.
    pub fn either(&mut self, tests: &mut [Found], starts: &[usize]) {
        if !self.spend(4 * (tests.len() - starts[0])) {
            return;
        }
        // In how many branches, from the first and without a gap, each column and each item is restricted.
        let mut runs: HashMap<_, usize> = HashMap::default();
        let column = |test: &Found| (test.item, test.source, test.other_item);
        let item = |test: &Found| (test.item, None, None);
        for (branch, &start) in starts.iter().enumerate() {
            for test in &tests[start..starts.get(branch + 1).copied().unwrap_or(tests.len())] {
                for key in [test.prunes.then(|| column(test)), test.narrows.then(|| item(test))] {
                    let Some(key) = key else { continue };
                    let run = runs.entry(key).or_default();
                    *run += usize::from(*run == branch);
                }
            }
        }
        for test in &mut tests[starts[0]..] {
            test.prunes &= runs.get(&column(test)) == Some(&starts.len());
            test.narrows &= runs.get(&item(test)) == Some(&starts.len());
        }
    }

    /// Ends a condition. Only the items in `dropping` lose the rows that fail it: an outer join keeps the
    /// others', and so does a subquery its caller's.
    pub fn end_condition(&mut self, tests: Vec<Found>, dropping: Range<Item>) {
        for mut test in tests {
            match test.item {
                Some(item) if dropping.contains(&item) => self.filtered[item] |= test.narrows,
                _ => test.prunes = false,
            }
            self.found.push(test);
        }
    }

    /// The base columns that some filter or join tests.
    pub fn tested(&self) -> HashSet<BaseColumn> {
        let tests = self.found.iter().filter(|found| matches!(found.role, Role::Filter | Role::Join));
        tests.filter_map(|found| found.source).collect()
    }

    pub fn check(&self) -> Result<(), Unanalysed> {
        if self.spent > BUDGET {
            return Err(Unanalysed::TooLarge("its columns multiply beyond the limit"));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Roles, Unanalysed> {
        self.check()?;
        let mut roles = Roles::default();
        let mut distinct: HashMap<_, bool> = HashMap::default();
        for found in std::mem::take(&mut self.found) {
            let Some(BaseColumn { table, column }) = found.source else { continue };
            let Some(table) = table else {
                roles.unresolved.push(self.copy(column));
                continue;
            };
            let other = found.other.and_then(|other| Some((other.table?, other.column)));
            let cause = found.role != Role::Join || found.other_item.is_some_and(|item| self.filtered[item]);
            *distinct.entry((table, column, found.role, found.predicate, other)).or_default() |=
                found.prunes && cause;
        }
        let mut text = |name| self.copy(name);
        for ((table, column, role, predicate, other), prunes) in distinct {
            let joined = other.map(|(table, column)| Joined { table: text(table), column: text(column) });
            roles.uses.push(ColumnUse {
                table: text(table),
                column: text(column),
                role,
                predicate,
                joined,
                prunes,
            });
        }
        self.check()?;
        roles.uses.sort_unstable();
        roles.unresolved.sort_unstable();
        roles.unresolved.dedup();
        Ok(roles)
    }
}

impl Found {
    fn new(item: Option<Item>, source: Option<BaseColumn>, role: Role) -> Self {
        Found {
            item,
            source,
            role,
            predicate: None,
            other: None,
            other_item: None,
            prunes: false,
            narrows: false,
        }
    }

    /// The base column tested, and how.
    pub fn test(&self) -> Option<(BaseColumn, Option<Predicate>)> {
        Some((self.source?, self.predicate))
    }
}

fn sources_or_none(column: &Reference) -> impl Iterator<Item = Option<BaseColumn>> {
    let sources = &column.lineage.sources;
    sources.iter().copied().map(Some).chain(sources.is_empty().then_some(None))
}
