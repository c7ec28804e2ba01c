//! Walks queries: WITH and set operations.

use std::rc::Rc;

use sqlparser::ast::{Expr, Ident, ObjectName, OrderByKind, Query, SetExpr, TableAlias};

use super::scope::{Relation, Scope};
use super::statement::Target;
use super::tables::Tables;
use super::{Context, Dialect};
use crate::lineage::{Lineage, Name};
use crate::tally::Tally;
use crate::{Roles, Unanalysed, deeper};

pub struct Walk<'a> {
    pub tally: Tally,
    pub tables: Tables<'a>,
    /// In each of these the innermost is the last.
    pub scopes: Vec<Scope>,
    pub ctes: Vec<(Name, Rc<Relation>)>,
    pub lambda_parameters: Vec<Name>,
    /// For each window of the open SELECTs, the columns that partition it.
    pub window_keys: Vec<Lineage>,
    pub aggregates_seen: usize,
}

impl<'a> Walk<'a> {
    pub fn new(context: &'a Context, dialect: Dialect) -> Self {
        Walk {
            tally: Tally::default(),
            tables: Tables::new(context, dialect),
            scopes: Vec::new(),
            ctes: Vec::new(),
            lambda_parameters: Vec::new(),
            window_keys: Vec::new(),
            aggregates_seen: 0,
        }
    }

    /// Later statements of the same text see through a view, as through a CTE.
    pub fn store(&mut self, target: Target, result: Relation) {
        match target {
            Target::None => {}
            Target::Table(name) => self.tables.write(name),
            Target::View(name) => self.ctes.push((self.tally.name(&name.table), Rc::new(result))),
        }
    }

    pub fn finish(mut self) -> Result<Roles, Unanalysed> {
        let read = self.tables.tables_read(&mut self.tally);
        let written = self.tables.table_written();
        Ok(Roles { read, written, ..self.tally.finish()? })
    }

    pub fn name(&mut self, ident: &Ident) -> Name {
        self.tally.name(&ident.value)
    }

    pub fn names(&mut self, name: &ObjectName) -> Vec<Name> {
        name.0.iter().filter_map(|part| part.as_ident()).map(|part| self.name(part)).collect()
    }

    pub fn aliased(&mut self, relation: Rc<Relation>, alias: &TableAlias) -> Rc<Relation> {
        if alias.columns.is_empty() {
            return relation;
        }
        Rc::new(relation.renamed(alias.columns.iter().map(|column| self.name(&column.name))))
    }

    pub fn query(&mut self, query: &Query) -> Relation {
        self.query_or_recursion(query, None)
    }

    /// A CTE is walked once, however often it is named.
    fn query_or_recursion(&mut self, query: &Query, recursive: Option<&TableAlias>) -> Relation {
        deeper(|| {
            let outer = self.ctes.len();
            if let Some(with) = &query.with {
                for cte in &with.cte_tables {
                    let result = self.query_or_recursion(&cte.query, with.recursive.then_some(&cte.alias));
                    self.define(&cte.alias, result);
                }
            }
            let order = match query.order_by.as_ref().map(|order| &order.kind) {
                Some(OrderByKind::Expressions(keys)) => keys.iter().map(|key| &key.expr).collect(),
                _ => Vec::new(),
            };
            let mut result = self.body(&query.body, &order, recursive);
            let is_limited = query.fetch.is_some() || query.limit_clause.is_some();
            if is_limited && self.tally.spend(result.columns.len()) {
                result.columns.iter_mut().for_each(|column| column.lineage.fenced = true);
            }
            self.ctes.truncate(outer);
            result
        })
    }

    fn define(&mut self, alias: &TableAlias, result: Relation) {
        let cte = (self.name(&alias.name), self.aliased(Rc::new(result), alias));
        self.ctes.push(cte);
    }

    fn body(&mut self, body: &SetExpr, order: &[&Expr], recursive: Option<&TableAlias>) -> Relation {
        match body {
            SetExpr::Select(select) => self.select(select, order),
            SetExpr::Query(query) => self.query_or_recursion(query, recursive),
            SetExpr::SetOperation { .. } => {
                let (mut first, mut rest) = (body, Vec::new());
                while let SetExpr::SetOperation { left, right, .. } = first {
                    rest.push(right);
                    first = left;
                }
                let mut branches = vec![self.body(first, &[], None)];
                if let Some(alias) = recursive {
                    self.define(alias, branches[0].clone());
                }
                branches.extend(rest.into_iter().rev().map(|branch| self.body(branch, &[], None)));
                Relation::union(&branches, &mut self.tally)
            }
            SetExpr::Values(values) => {
                values.rows.iter().flat_map(|row| &row.content).for_each(|value| drop(self.lineage(value)));
                Relation::unknown()
            }
            _ => Relation::unknown(),
        }
    }
}
