//! JSON numbers, and whether a column can hold one without losing a digit.

use super::Scalar;

/// Reads the number at `start`, and returns the position after it.
#[inline(always)]
pub(super) fn read(text: &[u8], start: usize) -> Option<(Scalar, usize)> {
    let byte = |at: usize| text.get(at).copied().unwrap_or(0);
    let negative = byte(start) == b'-';
    let first = start + usize::from(negative);
    let (mut at, mut value) = (first, 0_i64);
    while byte(at).is_ascii_digit() {
        value = value.wrapping_mul(10).wrapping_add(i64::from(byte(at) - b'0'));
        at += 1;
    }
    if at == first || (at - first > 1 && byte(first) == b'0') {
        return None;
    }
    if !matches!(byte(at), b'.' | b'e' | b'E') && at - first <= 18 {
        return Some((Scalar::Int(if negative { -value } else { value }), at));
    }
    let digits = |from: usize| (from..).find(|&at| !byte(at).is_ascii_digit()).filter(|&end| end > from);
    if byte(at) == b'.' {
        at = digits(at + 1)?;
    }
    if matches!(byte(at), b'e' | b'E') {
        at = digits(at + 1 + usize::from(matches!(byte(at + 1), b'+' | b'-')))?;
    }
    Some((Scalar::Number, at))
}

/// A number as it was written.
#[derive(Clone, Copy)]
pub struct Decimal<'a> {
    text: &'a str,
    pub nearest: f64,
}

impl<'a> Decimal<'a> {
    /// Also takes what only people write, such as `+1` or `.5`, but not `NaN` or `inf`.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let text =
            std::str::from_utf8(text).ok().filter(|text| text.ends_with(|c: char| c.is_ascii_digit()))?;
        Some(Self { text, nearest: text.parse().ok()? })
    }

    /// Whether printing the nearest double gives the same digits back.
    pub fn fits_double(self) -> bool {
        let short = self.text.len() <= 15 && self.nearest.is_normal();
        short
            || (self.nearest.is_finite() && same(self.text, zmij::Buffer::new().format_finite(self.nearest)))
    }

    /// The value, if it is whole and fits.
    pub fn whole(self) -> Option<i64> {
        let (mut digits, power) = significant(self.text);
        let sign = if self.text.starts_with('-') { -1 } else { 1 };
        let value = digits
            .try_fold(0_i64, |value, d| value.checked_mul(10)?.checked_add(sign * i64::from(d - b'0')))?;
        if value == 0 { Some(0) } else { value.checked_mul(10_i64.checked_pow(power.try_into().ok()?)?) }
    }
}

fn same(one: &str, other: &str) -> bool {
    let ((mut digits, power), (other_digits, other_power)) = (significant(one), significant(other));
    digits.clone().eq(other_digits) && (power == other_power || digits.next().is_none())
}

/// The digits without zeros at either end, and the power of ten to multiply them by.
fn significant(text: &str) -> (impl Iterator<Item = u8> + Clone, i64) {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let kept = if fraction.is_empty() { whole.trim_end_matches('0') } else { whole };
    let power = i64::from(exponent.parse().unwrap_or(i32::MAX)) + (whole.len() - kept.len()) as i64
        - fraction.len() as i64;
    (kept.bytes().chain(fraction.bytes()).skip_while(|digit| !matches!(digit, b'1'..=b'9')), power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_fits_only_if_no_digit_is_lost() {
        for (text, double, whole) in [
            ("0.1", true, None),
            ("-0.000", true, Some(0)),
            ("0.001000000000000000000", true, None),
            ("0.30000000000000004", true, None),
            ("0.30000000000000005", false, None),
            ("1.50E3", true, Some(1500)),
            ("9007199254740993", false, Some(9_007_199_254_740_993)),
            ("-9223372036854775808", false, Some(i64::MIN)),
            ("9223372036854775808", false, None),
            ("1e300", true, None),
            ("1e999", false, None),
            ("1e-999", false, None),
            ("1e-99999999999", false, None),
        ] {
            let number = Decimal::parse(text.as_bytes()).unwrap();
            assert_eq!((number.fits_double(), number.whole()), (double, whole), "{text}");
        }
    }
}
