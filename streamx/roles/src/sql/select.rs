//! Walks one SELECT's clauses.

use sqlparser::ast::{
    Expr, GroupByExpr, GroupByWithModifier, Ident, ObjectName, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Value,
};

use super::query::Walk;
use super::scope::{Column, Relation, Scope, UNKNOWN};
use crate::Role;
use crate::lineage::Lineage;

impl Walk<'_> {
    pub fn select(&mut self, select: &Select, order: &[&Expr]) -> Relation {
        let (first, outer_windows) = (self.tally.next_item(), self.window_keys.len());
        self.scopes.push(Scope::default());
        select.from.iter().for_each(|tables| self.joined_tables(tables));
        if let Some(condition) = &select.selection {
            self.condition(condition, first..usize::MAX);
        }
        let mut result = Relation::default();
        // Positions in the select list are known up to its first star over a base table.
        let (mut positions, mut plain) = (0, Vec::new());
        for item in &select.projection {
            let aggregates = self.project(item, &mut result);
            if result.open.is_empty() {
                positions = result.columns.len();
            }
            plain.resize(result.columns.len(), !aggregates);
        }
        match &select.group_by {
            GroupByExpr::All(_) => {
                for (column, _) in result.columns.iter().zip(plain).filter(|(_, plain)| *plain) {
                    self.tally.note(&column.lineage, Role::Dimension);
                }
            }
            GroupByExpr::Expressions(keys, modifiers) => {
                let sets = modifiers.iter().filter_map(|modifier| match modifier {
                    GroupByWithModifier::GroupingSets(sets) => Some(sets),
                    _ => None,
                });
                keys.iter().chain(sets).for_each(|key| self.group_by(key, &result.columns, positions));
            }
        }
        // These give no role themselves, but may hold aggregates and subqueries.
        for expression in select.having.iter().chain(&select.qualify).chain(order.iter().copied()) {
            self.references(expression, &mut Vec::new());
        }
        for keys in self.window_keys.split_off(outer_windows) {
            self.fence(&mut result, &keys);
        }
        let scope = self.scopes.pop().unwrap_or_default();
        result.filtered = scope.entries.iter().any(|entry| self.tally.is_filtered(entry.item));
        result.open.sort_unstable();
        result.open.dedup();
        result
    }

    /// A window needs every row of a partition, so only a test of its `keys` can be moved beneath it.
    fn fence(&mut self, result: &mut Relation, keys: &Lineage) {
        for Column { lineage, .. } in &mut result.columns {
            if !self.tally.spend(1 + lineage.sources.len()) {
                return;
            }
            lineage.fenced |=
                lineage.sources.iter().any(|source| keys.sources.binary_search(source).is_err());
        }
    }

    /// Adds the item's columns to `result`, and says whether it aggregates.
    fn project(&mut self, item: &SelectItem, result: &mut Relation) -> bool {
        let (expression, names) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, vec![own_name(expr)]),
            SelectItem::ExprWithAlias { expr, alias } => (expr, vec![Some(alias)]),
            SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases.iter().map(Some).collect()),
            SelectItem::Wildcard(_) => return self.star(None, result),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                return self.star(Some(name), result);
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(row), _) => {
                result.open.push(UNKNOWN);
                (row, Vec::new())
            }
        };
        let before = self.aggregates_seen;
        let lineage = self.lineage(expression);
        for name in names {
            result.columns.push(Column { name: name.map(|name| self.name(name)), lineage: lineage.clone() });
        }
        self.aggregates_seen > before
    }

    pub fn star(&mut self, qualifier: Option<&ObjectName>, result: &mut Relation) -> bool {
        let qualifier = qualifier.map(|name| self.names(name));
        let Some(scope) = self.scopes.last() else { return false };
        if !self.tally.spend(scope.entries.len() / 4) || !self.tally.keep(scope.merged.len()) {
            return false;
        }
        let (entries, merged) = match &qualifier {
            None => (&scope.entries[..], &scope.merged[..]),
            Some(qualifier) => {
                (scope.entry(qualifier).map(std::slice::from_ref).unwrap_or_default(), &[][..])
            }
        };
        if entries.is_empty() {
            result.open.push(UNKNOWN);
        }
        result.columns.extend(merged.iter().map(|(name, both)| Column::new(*name, both.lineage.clone())));
        for relation in entries.iter().map(|entry| &entry.relation) {
            if self.tally.keep((relation.columns.len() + relation.open.len()) * (1 + merged.len() / 16)) {
                let own = |column: &&Column| merged.iter().all(|(name, _)| column.name != Some(*name));
                result.columns.extend(relation.columns.iter().filter(own).cloned());
                result.open.extend(&relation.open);
            }
        }
        false
    }

    fn group_by(&mut self, key: &Expr, selected: &[Column], positions: usize) {
        let lineage = match key {
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
                return sets.iter().flatten().for_each(|key| self.group_by(key, selected, positions));
            }
            Expr::Value(value) => match &value.value {
                Value::Number(digits, _) => {
                    let at = digits.parse().unwrap_or(0usize).wrapping_sub(1);
                    selected[..positions].get(at).map(|column| column.lineage.clone())
                }
                _ => None,
            },
            Expr::Identifier(ident) => self.select_alias(ident, selected),
            _ => None,
        };
        let lineage = lineage.unwrap_or_else(|| self.lineage(key));
        self.tally.note(&lineage, Role::Dimension);
    }

    /// A column of the FROM clause comes before an alias of the same name.
    fn select_alias(&mut self, ident: &Ident, selected: &[Column]) -> Option<Lineage> {
        let name = self.name(ident);
        let scope = self.scopes.last()?;
        if !self.tally.spend((selected.len() + scope.merged.len()) / 16)
            || scope.known(name, &mut self.tally).is_some()
        {
            return None;
        }
        selected.iter().find(|column| column.name == Some(name)).map(|column| column.lineage.clone())
    }
}

fn own_name(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}
