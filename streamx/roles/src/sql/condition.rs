//! Sorts the columns of WHERE and ON into joins and filters.

use std::ops::Range;

use sqlparser::ast::{BinaryOperator, Expr, Function, FunctionArguments, InTarget, UnaryOperator, Value};

use super::expression::{argument, unbracketed};
use super::grammar::WILDCARD;
use super::query::Walk;
use crate::lineage::{Item, Reference};
use crate::tally::Found;
use crate::{Predicate, deeper};

/// One side of a comparison.
#[derive(Default)]
struct Side {
    columns: Vec<Reference>,
    /// It is one column and nothing more.
    bare: bool,
}

impl Walk<'_> {
    /// The items in `dropping` lose the rows that fail it.
    pub fn condition(&mut self, condition: &Expr, dropping: Range<Item>) {
        let mut tests = Vec::new();
        self.test(condition, false, &mut tests);
        self.tally.end_condition(tests, dropping);
    }

    fn test(&mut self, condition: &Expr, not: bool, tests: &mut Vec<Found>) {
        use BinaryOperator::*;
        let unless =
            |negated: bool, predicate| if negated == not { predicate } else { Predicate::Inequality };
        match unbracketed(condition) {
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => deeper(|| self.test(expr, !not, tests)),
            chain @ Expr::BinaryOp { op: op @ (And | Or), .. } => {
                let (mut waiting, mut starts) = (vec![chain], Vec::new());
                while let Some(next) = waiting.pop() {
                    match unbracketed(next) {
                        Expr::BinaryOp { left, op: same, right } if same == op => {
                            waiting.extend([&**right, left])
                        }
                        branch => {
                            starts.push(tests.len());
                            deeper(|| self.test(branch, not, tests));
                        }
                    }
                }
                if (*op == Or) != not {
                    self.tally.either(tests, &starts);
                }
            }
            Expr::BinaryOp { left, op: op @ (Eq | NotEq | Spaceship), right } => {
                let (left, right) = (self.side([&**left]), self.side([&**right]));
                let predicate = unless(*op == NotEq, Predicate::Equality);
                match (&left.columns[..], &right.columns[..]) {
                    ([this], [that])
                        if left.bare
                            && right.bare
                            && *op != NotEq
                            && !not
                            && (this.item != that.item || this.item.is_none()) =>
                    {
                        self.tally.join(tests, this, that);
                    }
                    _ => self.compare(left, right, predicate, tests),
                }
            }
            Expr::IsNotDistinctFrom(left, right) => {
                self.compare_all(left, [&**right], unless(false, Predicate::Equality), tests)
            }
            Expr::IsDistinctFrom(left, right) => {
                self.compare_all(left, [&**right], unless(true, Predicate::Equality), tests)
            }
            Expr::BinaryOp { left, op: Lt | LtEq | Gt | GtEq, right } => {
                self.compare_all(left, [&**right], Predicate::Range, tests);
            }
            Expr::Between { expr, negated, low, high } => {
                self.compare_all(expr, [&**low, high], unless(*negated, Predicate::Range), tests);
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                self.compare_all(expr, list, unless(*negated, Predicate::In), tests);
            }
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                let (side, predicate) = (self.side([&**expr]), unless(*negated, Predicate::In));
                let narrows = self.query(query).filtered && predicate == Predicate::In;
                self.filter(side, predicate, narrows, tests);
            }
            Expr::Like { expr, pattern, negated, .. } if !starts_with_wildcard(pattern) => {
                self.compare_all(expr, [&**pattern], unless(*negated, Predicate::Like), tests);
            }
            Expr::Like { expr, pattern, negated, .. }
            | Expr::ILike { expr, pattern, negated, .. }
            | Expr::RLike { expr, pattern, negated, .. } => {
                let (side, pattern) = (self.side([&**expr]), self.side([&**pattern]));
                self.filter(side, unless(*negated, Predicate::Like), false, tests);
                self.filter(pattern, Predicate::Other, false, tests);
            }
            test @ (Expr::IsNull(expr) | Expr::IsNotNull(expr)) => {
                let side = self.side([&**expr]);
                self.filter(side, Predicate::Null, matches!(test, Expr::IsNull(_)) != not, tests);
            }
            // A boolean column by itself is compared with a constant.
            Expr::IsTrue(flag) | Expr::IsFalse(flag) if !not => {
                self.compare_all(flag, [], Predicate::Equality, tests)
            }
            other => {
                let side = self.side([other]);
                let narrows = side.bare;
                self.filter(side, Predicate::Equality, narrows, tests);
            }
        }
    }

    fn side<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expr>) -> Side {
        let mut side = Side::default();
        for (at, part) in parts.into_iter().enumerate() {
            side.bare =
                at == 0 && matches!(unbracketed(part), Expr::Identifier(_) | Expr::CompoundIdentifier(_));
            self.references(part, &mut side.columns);
        }
        side
    }

    fn compare_all<'e>(
        &mut self,
        left: &Expr,
        right: impl IntoIterator<Item = &'e Expr>,
        predicate: Predicate,
        tests: &mut Vec<Found>,
    ) {
        let (left, right) = (self.side([left]), self.side(right));
        self.compare(left, right, predicate, tests);
    }

    fn compare(&mut self, left: Side, right: Side, predicate: Predicate, tests: &mut Vec<Found>) {
        let constant = left.columns.is_empty() || right.columns.is_empty();
        let predicate = if constant { predicate } else { Predicate::Other };
        for side in [left, right] {
            self.filter(side, predicate, constant && predicate != Predicate::Inequality, tests);
        }
    }

    fn filter(&mut self, side: Side, predicate: Predicate, narrows: bool, tests: &mut Vec<Found>) {
        let predicate = if side.bare { predicate } else { Predicate::Other };
        let one_item = side.columns.windows(2).all(|pair| pair[0].item == pair[1].item);
        for column in &side.columns {
            self.tally.filter(tests, column, predicate, narrows && one_item);
        }
    }
}

/// Patterns are often put together, as in `'%' || ? || '%'` or `lower(concat('%', ?))`.
fn starts_with_wildcard(mut pattern: &Expr) -> bool {
    loop {
        pattern = match pattern {
            Expr::Nested(first) | Expr::BinaryOp { left: first, .. } => first,
            Expr::Function(Function { args: FunctionArguments::List(list), .. }) => {
                let Some(first) = list.args.first().and_then(argument) else { return false };
                first
            }
            Expr::Value(value) => {
                return matches!(&value.value, Value::SingleQuotedString(text) if text == WILDCARD);
            }
            _ => return false,
        };
    }
}
