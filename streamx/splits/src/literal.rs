//! A condition's value in its column's terms. Where text can be read in two ways, both are kept.

use jiff::civil::{Date, DateTime, Time};
use metricsd_config::settings::instant;
use metricsd_schemas::time;
use streamx_lake::schema::ColumnType;

use crate::condition::{Condition, Operator};
use crate::statistics::Value;

type Parsed<T = Literal> = Result<T, &'static str>;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Nan,
    /// The same value twice if the column can hold it. Otherwise two that lie around it.
    Between(Value, Value),
}

impl Literal {
    fn exactly(value: Value) -> Self {
        Self::Between(value.clone(), value)
    }

    pub fn whole(number: i64) -> Self {
        Self::exactly(Value::Whole(number.into()))
    }

    pub fn of_millis(time: i64) -> Self {
        Self::exactly(Value::of_millis(time))
    }

    fn text(text: &str) -> Self {
        Self::exactly(Value::Bytes(text.as_bytes().into()))
    }
}

pub fn of_type(condition: &Condition, kind: ColumnType) -> Parsed<Vec<Literal>> {
    match kind {
        ColumnType::String | ColumnType::Json | ColumnType::Binary => Ok(texts(condition)),
        ColumnType::Boolean => readings(condition, boolean),
        ColumnType::Bigint => readings(condition, |text| decimal(text, 0)),
        ColumnType::Decimal { scale, .. } => readings(condition, |text| decimal(text, scale)),
        ColumnType::Double => readings(condition, |text| floating(text, |number| number)),
        ColumnType::Float => readings(condition, |text| floating(text, |number| (number as f32).into())),
        ColumnType::Date => readings(condition, date),
        ColumnType::Timestamp | ColumnType::TimestampMicros | ColumnType::Datetime => {
            readings(condition, timestamp)
        }
    }
}

fn names_null(condition: &Condition) -> bool {
    matches!(condition.operator, Operator::Equal | Operator::Unequal)
        && condition.typed.trim().eq_ignore_ascii_case("null")
}

/// For a column that is not text.
pub fn readings(condition: &Condition, parse: impl Fn(&str) -> Parsed) -> Parsed<Vec<Literal>> {
    let text = condition.quoted().unwrap_or_else(|| condition.typed.clone());
    Ok(vec![if names_null(condition) { Literal::Null } else { parse(text.trim())? }])
}

/// Blanks and quotes around text are seldom part of it, but may be. So may the word `null`.
fn texts(condition: &Condition) -> Vec<Literal> {
    let bare = condition.quoted().unwrap_or_else(|| condition.typed.trim().to_owned());
    let as_typed = (condition.operator == Operator::Equal).then(|| Literal::text(&condition.typed));
    let others = [as_typed, names_null(condition).then_some(Literal::Null)];
    let mut literals = Vec::from_iter([Literal::text(&bare)].into_iter().chain(others.into_iter().flatten()));
    literals.dedup();
    literals
}

fn boolean(text: &str) -> Parsed {
    match text.to_lowercase().as_str() {
        "true" | "t" | "yes" | "1" => Ok(Literal::whole(1)),
        "false" | "f" | "no" | "0" => Ok(Literal::whole(0)),
        _ => Err("write true or false"),
    }
}

const NOT_A_NUMBER: &str = "write a number, like -12, 0.5 or 1e6";

/// Some engines compare a float with the number as typed, and some with the nearest one that is `stored`.
fn floating(text: &str, stored: impl Fn(f64) -> f64) -> Parsed {
    let number: f64 = text.parse().map_err(|_| NOT_A_NUMBER)?;
    let [low, high] = [f64::min, f64::max].map(|end| Value::Double(end(number, stored(number))));
    Ok(if number.is_nan() { Literal::Nan } else { Literal::Between(low, high) })
}

/// Without a float in between, which would lose the last digits of an id.
fn decimal(text: &str, scale: u8) -> Parsed {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i16 = exponent.parse().map_err(|_| NOT_A_NUMBER)?;
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return Err(NOT_A_NUMBER);
    }
    let point = (whole.len() + usize::from(scale)).saturating_add_signed(exponent.into());
    let kept = digits.bytes().map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0)).take(point);
    // No column holds as much as the value at which this saturates.
    let low = kept.fold(0_i128, |number, digit| number.saturating_mul(10).saturating_add(digit));
    let high = low.saturating_add(digits.bytes().skip(point).any(|digit| digit != b'0').into());
    let (low, high) = if number.starts_with('-') { (-high, -low) } else { (low, high) };
    Ok(Literal::Between(Value::Whole(low), Value::Whole(high)))
}

/// Days since the epoch.
pub fn date(text: &str) -> Parsed {
    let time = text.trim_end_matches(['Z', 'z']).replace('/', "-").parse::<DateTime>().ok();
    let time = time.filter(|time| time.time() == Time::midnight()).ok_or("write a date, like 2026-03-01")?;
    Ok(Literal::whole(time.date().duration_since(Date::constant(1970, 1, 1)).as_hours() / 24))
}

pub fn hour(text: &str) -> Parsed {
    let hour = text.parse().ok().filter(|hour| (0..24).contains(hour));
    hour.map(Literal::whole).ok_or("write an hour from 00 to 23")
}

fn timestamp(text: &str) -> Parsed {
    let (before, after) = milliseconds_around(text)?;
    Ok(Literal::Between(Value::of_millis(before), Value::of_millis(after)))
}

/// The same twice, unless the time has finer digits.
pub fn milliseconds_around(text: &str) -> Parsed<(i64, i64)> {
    let millis = instant(text)?;
    let was_cut = time::parse(&text.to_uppercase().replace('/', "-")).is_some_and(|time| !time.exact);
    // Digits are cut towards 1970.
    Ok((millis - i64::from(was_cut && millis <= 0), millis + i64::from(was_cut && millis >= 0)))
}
