//! Walks FROM clauses: tables, subqueries, UNNEST and joins.

use std::rc::Rc;

use sqlparser::ast::{
    Expr, FunctionArg, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor,
    TableWithJoins,
};

use super::TableName;
use super::expression::argument;
use super::query::Walk;
use super::scope::{self, Column, Entry, Relation, Scope};
use crate::deeper;
use crate::lineage::{Item, Lineage, Name, Reference};

impl Walk<'_> {
    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a FROM clause is walked within its SELECT")
    }

    pub fn joined_tables(&mut self, tables: &TableWithJoins) {
        let (first_item, first_entry) = (self.tally.next_item(), self.scope().entries.len());
        deeper(|| self.factor(&tables.relation));
        tables.joins.iter().for_each(|join| self.join(join, first_item, first_entry));
    }

    fn join(&mut self, join: &Join, left_item: Item, left: usize) {
        let (right_item, right) = (self.tally.next_item(), self.scope().entries.len());
        self.factor(&join.relation);
        if self.tally.check().is_err() {
            return;
        }
        use JoinOperator::*;
        let (constraint, dropping) = match &join.join_operator {
            Join(on) | Inner(on) | CrossJoin(on) | Semi(on) | LeftSemi(on) => (on, left_item..usize::MAX),
            Left(on) | LeftOuter(on) | Anti(on) | LeftAnti(on) => (on, right_item..usize::MAX),
            Right(on) | RightOuter(on) | RightSemi(on) | RightAnti(on) => (on, left_item..right_item),
            FullOuter(on) => (on, 0..0),
            _ => return,
        };
        let shared: Vec<Name> = match constraint {
            JoinConstraint::On(condition) => {
                self.condition(condition, dropping.clone());
                Vec::new()
            }
            JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _) => {
                names.iter().filter_map(|name| self.names(name).pop()).collect()
            }
            JoinConstraint::Natural => {
                let names = |entries: &[Entry]| -> foldhash::HashSet<Name> {
                    entries
                        .iter()
                        .flat_map(|entry| &entry.relation.columns)
                        .filter_map(|column| column.name)
                        .collect()
                };
                let joined = &self.scope().entries[left..];
                let steps = joined.iter().map(|entry| 1 + entry.relation.columns.len()).sum();
                if !self.tally.spend(steps) {
                    return;
                }
                let entries = &self.scope().entries;
                let (left, right) = (names(&entries[left..right]), names(&entries[right..]));
                left.intersection(&right).copied().collect()
            }
            JoinConstraint::None => Vec::new(),
        };
        let mut tests = Vec::new();
        for name in shared {
            let searched = self.scope().merged.len();
            if !self.tally.spend(searched / 4) {
                return;
            }
            let (this, that) = self.using(name, left_item, left, right);
            self.tally.join(&mut tests, &this, &that);
        }
        self.tally.end_condition(tests, dropping);
        self.tally.pad(match join.join_operator {
            Left(_) | LeftOuter(_) => right_item..self.tally.next_item(),
            Right(_) | RightOuter(_) => left_item..right_item,
            FullOuter(_) => left_item..self.tally.next_item(),
            _ => 0..0,
        });
        if matches!(join.join_operator, Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_)) {
            self.scope().entries.truncate(right);
        }
    }

    /// The two sides of a column that a join shares. From here on its name stands for both.
    fn using(&mut self, name: Name, left_item: Item, left: usize, right: usize) -> (Reference, Reference) {
        let mut scope = std::mem::take(self.scope());
        let earlier =
            scope.merged.iter().position(|(merged, both)| *merged == name && both.item >= Some(left_item));
        let this = match earlier {
            Some(at) => scope.merged.remove(at).1,
            None => scope::among(&scope.entries[left..right], name, &mut self.tally),
        };
        let that = scope::among(&scope.entries[right..], name, &mut self.tally);
        let lineage = self.tally.merge([&this.lineage, &that.lineage], true);
        scope.merged.push((name, Reference { item: this.item.or(that.item), lineage }));
        *self.scope() = scope;
        (this, that)
    }

    fn factor(&mut self, factor: &TableFactor) {
        let mut qualifier = Vec::new();
        let (relation, alias) = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                qualifier = self.names(name);
                (self.table(name, &qualifier), alias)
            }
            TableFactor::Table { args: Some(args), alias, with_ordinality, .. } => {
                (self.unnest(&args.args, *with_ordinality, alias), alias)
            }
            TableFactor::Function { args, alias, with_ordinality, .. } => {
                (self.unnest(args, *with_ordinality, alias), alias)
            }
            TableFactor::Derived { lateral: true, subquery, alias, .. } => {
                (Rc::new(self.query(subquery)), alias)
            }
            TableFactor::Derived { subquery, alias, .. } => {
                let siblings = std::mem::take(self.scope());
                let result = self.query(subquery);
                *self.scope() = siblings;
                (Rc::new(result), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined_tables(table_with_joins);
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut result = Relation::default();
                self.scopes.push(Scope::default());
                self.joined_tables(table_with_joins);
                self.star(None, &mut result);
                self.scopes.pop();
                (Rc::new(result), alias)
            }
            TableFactor::TableFunction { expr, alias } => {
                self.lineage(expr);
                (Rc::new(Relation::unknown()), alias)
            }
            TableFactor::MatchRecognize { table, alias, .. }
            | TableFactor::Pivot { table, alias, .. }
            | TableFactor::Unpivot { table, alias, .. } => {
                self.scopes.push(Scope::default());
                deeper(|| self.factor(table));
                self.scopes.pop();
                (Rc::new(Relation::unknown()), alias)
            }
            _ => (Rc::new(Relation::unknown()), &None),
        };
        let relation = match alias {
            Some(alias) => {
                qualifier = vec![self.name(&alias.name)];
                self.aliased(relation, alias)
            }
            None => relation,
        };
        let item = self.tally.item(relation.filtered);
        self.scope().entries.push(Entry { item, qualifier, relation });
    }

    fn table(&mut self, name: &ObjectName, parts: &[Name]) -> Rc<Relation> {
        self.tally.spend(self.ctes.len() / 16);
        if let Some((_, cte)) = self.ctes.iter().rev().find(|(cte, _)| parts == [*cte]) {
            return cte.clone();
        }
        let parts = name.0.iter().filter_map(|part| part.as_ident()).map(|part| part.value.as_str());
        match TableName::from_parts(parts) {
            Some(name) => self.tables.read(name, &mut self.tally),
            None => Rc::new(Relation::unknown()),
        }
    }

    /// UNNEST, or a lateral view's function. Its columns stand for those in its arguments.
    fn unnest(
        &mut self,
        arguments: &[FunctionArg],
        ordinality: bool,
        alias: &Option<TableAlias>,
    ) -> Rc<Relation> {
        let arguments: Vec<&Expr> = arguments.iter().filter_map(argument).collect();
        let parts: Vec<Lineage> = arguments.iter().map(|argument| self.lineage(argument)).collect();
        let Some(count) = alias.as_ref().and_then(|alias| alias.columns.len().checked_sub(1)) else {
            return Rc::new(Relation::unknown());
        };
        let count = count + usize::from(!ordinality);
        let all = self.tally.merge(&parts, false);
        let one_each = count == parts.len() && parts.iter().all(|part| !part.sources.is_empty());
        let lineage =
            |at: usize| if one_each { Lineage { bare: false, ..parts[at].clone() } } else { all.clone() };
        let lineages = (0..count).map(lineage).chain(ordinality.then(Lineage::default));
        let columns = lineages.map(|lineage| Column { name: None, lineage }).collect();
        Rc::new(Relation { columns, ..Relation::default() })
    }
}
