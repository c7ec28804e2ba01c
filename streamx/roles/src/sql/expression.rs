//! Finds the columns in expressions, and notes those in aggregates as measures.

use sqlparser::ast::{
    AccessExpr, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, InTarget, Subscript,
    WindowType,
};

use super::query::Walk;
use super::scope;
use crate::aggregates::{is_aggregate, is_window_only};
use crate::lineage::{Lineage, Name, Reference};
use crate::{Role, deeper};

pub fn argument(argument: &FunctionArg) -> Option<&Expr> {
    let (FunctionArg::Named { arg, .. } | FunctionArg::ExprNamed { arg, .. } | FunctionArg::Unnamed(arg)) =
        argument;
    if let FunctionArgExpr::Expr(expression) = arg { Some(expression) } else { None }
}

pub fn unbracketed(mut expression: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expression {
        expression = inner;
    }
    expression
}

impl Walk<'_> {
    /// The column, if the expression is nothing more.
    pub fn column(&mut self, expression: &Expr) -> Option<Reference> {
        match unbracketed(expression) {
            Expr::Identifier(name) => self.dotted([name]),
            Expr::CompoundIdentifier(parts) => self.dotted(parts),
            _ => None,
        }
    }

    /// `[[[catalog.]schema.]table.]column[.field]...`
    fn dotted<'e>(&mut self, parts: impl IntoIterator<Item = &'e Ident>) -> Option<Reference> {
        let mut names: Vec<Name> = Vec::new();
        for part in parts {
            if names.is_empty() && part.quote_style.is_none() && is_constant(&part.value) {
                return None;
            }
            names.push(self.name(part));
        }
        let searched = self.scopes.iter().map(|scope| 1 + (scope.entries.len() + scope.merged.len()) / 4);
        let steps = searched.sum::<usize>() + self.lambda_parameters.len() / 16;
        if !self.tally.spend(steps) || self.lambda_parameters.contains(&names[0]) {
            return None;
        }
        let qualified = self.scopes.iter().rev().find_map(|scope| {
            (1..names.len().min(4)).find_map(|length| Some((scope.entry(&names[..length])?, length)))
        });
        let (mut reference, at) = match qualified {
            Some((entry, at)) => {
                let found = scope::among(std::slice::from_ref(entry), names[at], &mut self.tally);
                (Reference { item: Some(entry.item), ..found }, at)
            }
            None => (scope::resolve(&self.scopes, names[0], &mut self.tally), 0),
        };
        reference.lineage.bare &= at + 1 == names.len();
        Some(reference)
    }

    pub fn lineage(&mut self, expression: &Expr) -> Lineage {
        if let Some(column) = self.column(expression) {
            return column.lineage;
        }
        let mut references = Vec::new();
        self.references(expression, &mut references);
        self.tally.merge(references.iter().map(|reference| &reference.lineage), false)
    }

    /// Adds the columns that are outside aggregates, windows and subqueries, and walks those.
    pub fn references(&mut self, expression: &Expr, out: &mut Vec<Reference>) {
        let (mut next, mut waiting) = (Some(expression), Vec::new());
        while let Some(expression) = next.or_else(|| waiting.pop()) {
            next = self.step(expression, &mut waiting, out);
        }
    }

    /// Returns one operand, and leaves any others in `waiting`.
    fn step<'e>(
        &mut self,
        expression: &'e Expr,
        waiting: &mut Vec<&'e Expr>,
        out: &mut Vec<Reference>,
    ) -> Option<&'e Expr> {
        match expression {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => out.extend(self.column(expression)),
            Expr::Nested(expr)
            | Expr::UnaryOp { expr, .. }
            | Expr::Named { expr, .. }
            | Expr::IsNull(expr)
            | Expr::IsNotNull(expr)
            | Expr::IsTrue(expr)
            | Expr::IsNotTrue(expr)
            | Expr::IsFalse(expr)
            | Expr::IsNotFalse(expr)
            | Expr::IsUnknown(expr)
            | Expr::IsNotUnknown(expr) => return Some(expr),
            Expr::Interval(interval) => return Some(&interval.value),
            Expr::BinaryOp { left, right, .. }
            | Expr::AnyOp { left, right, .. }
            | Expr::AllOp { left, right, .. }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right)
            | Expr::AtTimeZone { timestamp: left, time_zone: right }
            | Expr::Like { expr: left, pattern: right, .. }
            | Expr::ILike { expr: left, pattern: right, .. }
            | Expr::RLike { expr: left, pattern: right, .. } => waiting.extend([&**left, right]),
            Expr::Between { expr, low, high, .. } => waiting.extend([&**expr, low, high]),
            Expr::In { expr, target, .. } => {
                match target {
                    InTarget::List(list) => waiting.extend(list),
                    InTarget::Subquery(query) => drop(self.query(query)),
                    _ => {}
                }
                return Some(expr);
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                waiting.extend(operand.iter().chain(else_result).map(|part| &**part));
                waiting.extend(conditions.iter().flat_map(|when| [&when.condition, &when.result]));
            }
            Expr::Tuple(items) => waiting.extend(items),
            Expr::Array(array) => waiting.extend(&array.elem),
            Expr::Exists { subquery, .. } | Expr::Subquery(subquery) => drop(self.query(subquery)),
            Expr::Function(function) => deeper(|| self.function(function, waiting)),
            Expr::Lambda(lambda) => {
                let outer = self.lambda_parameters.len();
                for parameter in lambda.params.iter() {
                    let name = self.name(&parameter.name);
                    self.lambda_parameters.push(name);
                }
                deeper(|| self.references(&lambda.body, out));
                self.lambda_parameters.truncate(outer);
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                for access in access_chain {
                    match access {
                        AccessExpr::Subscript(Subscript::Index { index }) => waiting.push(index),
                        AccessExpr::Dot(call @ Expr::Function(_)) => return Some(call),
                        _ => {}
                    }
                }
                let Expr::Identifier(first) = &**root else { return Some(root) };
                let rest = access_chain.iter().map_while(|access| match access {
                    AccessExpr::Dot(Expr::Identifier(name)) => Some(name),
                    _ => None,
                });
                out.extend(self.dotted([first].into_iter().chain(rest)));
            }
            _ => {}
        }
        None
    }

    fn function<'e>(&mut self, function: &'e Function, waiting: &mut Vec<&'e Expr>) {
        let name = function.name.0.last().and_then(|part| part.as_ident()).map_or("", |name| &name.value);
        let (arguments, distinct) = match &function.args {
            FunctionArguments::List(list) => (&list.args[..], list.duplicate_treatment.is_some()),
            FunctionArguments::Subquery(query) => return drop(self.query(query)),
            FunctionArguments::None => return,
        };
        let arguments = arguments.iter().filter_map(argument);
        // The last three make a user's own aggregate known.
        let aggregate = is_aggregate(name)
            || distinct
            || function.filter.is_some()
            || (function.over.is_some() && !is_window_only(name));
        if !aggregate && function.over.is_none() && name != "grouping" {
            return waiting.extend(arguments);
        }
        self.aggregates_seen += 1;
        let ordered = function.within_group.iter().filter(|_| name.starts_with("percentile"));
        for argument in arguments.chain(ordered.map(|key| &key.expr)) {
            let lineage = self.lineage(argument);
            if aggregate {
                self.tally.note(&lineage, Role::Measure);
            }
        }
        if let Some(condition) = &function.filter {
            self.condition(condition, 0..0);
        }
        if let Some(WindowType::WindowSpec(window)) = &function.over {
            let keys = Vec::from_iter(window.partition_by.iter().map(|key| self.lineage(key)));
            let keys = self.tally.merge(keys.iter().filter(|key| key.bare), true);
            self.window_keys.push(keys);
            window.order_by.iter().for_each(|key| self.references(&key.expr, &mut Vec::new()));
        }
    }
}

/// Functions that are called without brackets.
#[rustfmt::skip]
fn is_constant(word: &str) -> bool {
    matches!(
        word,
        "current_date" | "current_time" | "current_timestamp" | "localtime" | "localtimestamp" | "current_user"
            | "current_role" | "current_catalog" | "current_schema" | "current_path" | "grouping__id"
    )
}
