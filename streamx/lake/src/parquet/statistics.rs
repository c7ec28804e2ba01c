//! The least and the greatest value of a column chunk, by which engines skip it.

use parquet::basic::Type as Physical;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};

const LONGEST_TEXT_BYTES: usize = 64;

pub(super) fn of_words(words: impl Iterator<Item = u64>, physical: Physical, nulls: u64) -> Statistics {
    match physical {
        Physical::BOOLEAN => Statistics::Boolean(exact(min_max(words.map(|word| word != 0)), nulls)),
        Physical::INT32 => Statistics::Int32(signed(min_max(words.map(|word| word as i32)), nulls)),
        Physical::FLOAT => {
            let numbers = words.map(|word| f32::from_bits(word as u32).into());
            Statistics::Float(of_floats(numbers, |number| number as f32, nulls))
        }
        Physical::DOUBLE => Statistics::Double(of_floats(words.map(f64::from_bits), |number| number, nulls)),
        _ => Statistics::Int64(signed(min_max(words.map(|word| word as i64)), nulls)),
    }
}

pub(super) fn of_bytes<'a>(
    cells: impl Iterator<Item = &'a [u8]>,
    physical: Physical,
    nulls: u64,
) -> Statistics {
    match physical {
        Physical::INT96 => Statistics::Int96(exact(None, nulls)),
        Physical::FIXED_LEN_BYTE_ARRAY => {
            // Decimals of one length, in big-endian two's complement.
            let range = min_max(cells.map(|digits| (digits[0] as i8, digits)));
            let owned = |(_, digits): (i8, &[u8])| FixedLenByteArray::from(digits.to_vec());
            Statistics::FixedLenByteArray(signed(range.map(|(min, max)| (owned(min), owned(max))), nulls))
        }
        _ => Statistics::ByteArray(
            min_max(cells).and_then(|r| of_text(r, nulls)).unwrap_or(exact(None, nulls)),
        ),
    }
}

fn of_text((min, max): (&[u8], &[u8]), nulls: u64) -> Option<ValueStatistics<ByteArray>> {
    let lower = text_below(min, LONGEST_TEXT_BYTES);
    let upper = text_above(max, LONGEST_TEXT_BYTES)?;
    let statistics = exact(Some((lower.into(), upper.as_str().into())), nulls);
    Some(statistics.with_min_is_exact(lower.as_bytes() == min).with_max_is_exact(upper.as_bytes() == max))
}

/// NaN is in no range, and a zero stands for both its signs.
fn of_floats<T>(numbers: impl Iterator<Item = f64>, narrow: fn(f64) -> T, nulls: u64) -> ValueStatistics<T> {
    let mut nans = 0;
    let mut min = f64::INFINITY;
    let mut max = f64::NEG_INFINITY;
    for number in numbers {
        nans += u64::from(number.is_nan());
        min = if number < min { number } else { min };
        max = if number > max { number } else { max };
    }
    let lower = narrow(if min == 0.0 { -0.0 } else { min });
    let upper = narrow(if max == 0.0 { 0.0 } else { max });
    signed((min <= max).then_some((lower, upper)), nulls).with_nan_count(Some(nans))
}

pub(super) fn min_max<T: Copy + Ord>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(min, max), value| (min.min(value), max.max(value))))
}

fn exact<T>(range: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
    let (min, max) = range.unzip();
    ValueStatistics::new(min, max, None, Some(nulls), false)
}

/// Also in the footer's older fields, which hold only for a signed order.
fn signed<T>(range: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
    exact(range, nulls).with_backwards_compatible_min_max(true)
}

/// The whole characters among the first `bytes` of some text.
pub(super) fn text_below(text: &[u8], bytes: usize) -> &str {
    text[..text.len().min(bytes)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// Text of about `bytes` that does not sort before `text`. `None` if there is none.
pub(super) fn text_above(text: &[u8], bytes: usize) -> Option<String> {
    let mut bound = text_below(text, bytes).to_owned();
    if bound.len() == text.len() {
        return Some(bound);
    }
    loop {
        if let Some(next) = (bound.pop()?..=char::MAX).nth(1) {
            bound.push(next);
            return Some(bound);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_cut_short_is_still_a_bound() {
        for (text, below, above) in [
            ("abcd", "abcd", Some("abcd")),
            ("abcde", "abcd", Some("abce")),
            ("abcé", "abc", Some("abd")),
            ("a\u{d7ff}z", "a\u{d7ff}", Some("a\u{e000}")),
            ("\u{10ffff}z", "\u{10ffff}", None),
        ] {
            assert_eq!(text_below(text.as_bytes(), 4), below);
            assert_eq!(text_above(text.as_bytes(), 4).as_deref(), above);
        }
    }
}
