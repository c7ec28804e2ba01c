//! A time range and conditions, bound to a table's columns. It admits whatever may hold a matching row.

use std::ops::Range;

use metricsd_schemas::time::DAY_MS;
use streamx_lake::layout::Hour;
use streamx_lake::schema::{Column, EVENT_TIME};

use crate::condition::{Condition, Operator};
use crate::file::File;
use crate::literal::{self, Literal};
use crate::statistics::{Statistics, Value};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Subject {
    /// What the table is partitioned by. The log has its range for each file.
    Time,
    Dt,
    Hour,
    Column(usize),
}

/// It holds if it does for any of its literals.
#[derive(Debug)]
struct Clause {
    subject: Subject,
    operator: Operator,
    literals: Vec<Literal>,
}

#[derive(Debug)]
pub struct Filter {
    times: Range<i64>,
    clauses: Vec<Clause>,
    /// The column that holds [`Subject::Time`], which only tables of events are known to have.
    time_column: Option<usize>,
}

impl Filter {
    pub fn new(table: &str, columns: &[Column], times: Range<i64>, conditions: &[Condition]) -> Result<Self> {
        let time_column = columns.iter().position(|column| column.is_fixed(EVENT_TIME));
        let subject_named = |name: &str| match columns.iter().position(|column| column.name == name) {
            Some(position) if Some(position) == time_column => Some(Subject::Time),
            Some(position) => Some(Subject::Column(position)),
            None if name == "dt" => Some(Subject::Dt),
            None => (name == "hour").then_some(Subject::Hour),
        };
        let limits = [(Operator::AtLeast, times.start), (Operator::Below, times.end)];
        let mut clauses = Vec::from(limits.map(|(operator, time)| Clause {
            subject: Subject::Time,
            operator,
            literals: vec![Literal::of_millis(time)],
        }));
        for condition in conditions {
            let (name, operator) = (condition.column.escape_debug(), condition.operator);
            let refuse =
                |cause| Error::Invalid(format!("cannot compare {name} with {:?}: {cause}", condition.typed));
            let subject = subject_named(&condition.column).ok_or_else(|| {
                Error::Invalid(format!(
                    "the table {table} has no column {name}; `streamx tables {table}` lists them"
                ))
            })?;
            if condition.further_columns().iter().any(|column| subject_named(column).is_some()) {
                return Err(refuse("give each condition a --where of its own, or put this value in quotes"));
            }
            let literals = match subject {
                Subject::Time => literal::of_type(condition, columns[EVENT_TIME].kind),
                Subject::Column(position) => literal::of_type(condition, columns[position].kind),
                Subject::Dt => literal::readings(condition, literal::date),
                Subject::Hour => literal::readings(condition, literal::hour),
            };
            let literals = literals.map_err(refuse)?;
            // No row equals two values, so whoever names several means any of them.
            let same = |clause: &&mut Clause| (clause.subject, clause.operator) == (subject, Operator::Equal);
            match clauses.iter_mut().find(same).filter(|_| operator == Operator::Equal) {
                Some(clause) => clause.literals.extend(literals),
                None => clauses.push(Clause { subject, operator, literals }),
            }
        }
        Ok(Self { times, clauses, time_column })
    }

    /// Whether only a file's footer can answer some of it.
    pub(crate) fn needs_footers(&self) -> bool {
        self.clauses.iter().any(|clause| matches!(clause.subject, Subject::Column(_)))
    }

    /// The positions of the columns that [`Filter::admits_group`] asks about.
    pub(crate) fn columns(&self) -> Vec<usize> {
        self.clauses.iter().filter_map(|clause| self.column_of(clause.subject)).collect()
    }

    fn column_of(&self, subject: Subject) -> Option<usize> {
        match subject {
            Subject::Time => self.time_column,
            Subject::Column(position) => Some(position),
            Subject::Dt | Subject::Hour => None,
        }
    }

    /// The hours of the days that may be admitted.
    pub(crate) fn hours(&self) -> Range<Hour> {
        let first_day = self.times.start.div_euclid(DAY_MS);
        let last_day = self.times.end.div_euclid(DAY_MS);
        Hour::of_day(first_day).start..Hour::of_day(last_day).end
    }

    pub(crate) fn admits_day(&self, day: i64) -> bool {
        self.admits(day, (0, 23), (day * DAY_MS, (day + 1) * DAY_MS - 1))
    }

    pub(crate) fn admits_file(&self, file: &File) -> bool {
        let hour = file.hour.0.rem_euclid(24);
        self.admits(file.hour.day(), (hour, hour), (file.oldest, file.newest))
    }

    fn admits(&self, day: i64, hours: (i64, i64), times: (i64, i64)) -> bool {
        self.clauses.iter().all(|clause| {
            let (least, most) = match clause.subject {
                Subject::Time => (Value::of_millis(times.0), Value::of_millis(times.1)),
                Subject::Dt => (Value::Whole(day.into()), Value::Whole(day.into())),
                Subject::Hour => (Value::Whole(hours.0.into()), Value::Whole(hours.1.into())),
                Subject::Column(_) => return true,
            };
            clause.may_hold(&Statistics::between(least, most))
        })
    }

    /// For a row group of a file that was admitted.
    pub(crate) fn admits_group<'a>(&self, statistics: impl Fn(usize) -> &'a Statistics) -> bool {
        self.clauses.iter().all(|clause| {
            self.column_of(clause.subject).is_none_or(|position| clause.may_hold(statistics(position)))
        })
    }
}

impl Clause {
    fn may_hold(&self, statistics: &Statistics) -> bool {
        self.literals.iter().any(|literal| statistics.may_match(self.operator, literal))
    }
}
