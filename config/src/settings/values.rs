//! Settings' values as people write them: sizes, times, pairs, and the files that they name.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use metricsd_schemas::time::{self, DAY_MS};

/// A file's text, without a byte-order mark.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

/// A password or token from a file, without what an editor adds around it.
pub fn read_secret(path: &Path) -> Result<String> {
    let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_matches(['\r', '\n']).to_owned())
}

/// For a table of texts. TOML reads the version `1.10` as the number 1.1.
pub fn refuse_fractions(table: &toml::Table) -> Result<(), String> {
    let fraction = table.iter().find(|(_, value)| value.is_float());
    fraction.map_or(Ok(()), |(name, _)| {
        Err(format!("put the value of `{name}` in quotes, or it may lose digits"))
    })
}

/// Value parser for `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

/// Value parser for a duration above zero, such as `10s` or `5m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    match duration_or_zero(text)? {
        Duration::ZERO => Err("it must be above zero".into()),
        duration => Ok(duration),
    }
}

/// Value parser for a wait that may be left out with `0s`.
pub fn duration_or_zero(text: &str) -> Result<Duration, String> {
    // `M` is months to humantime, which nobody means by `5M`.
    humantime::parse_duration(&text.to_lowercase()).map_err(|error| error.to_string())
}

/// Value parser for a point in time, as epoch milliseconds: a date or a time, in UTC unless it has an
/// offset; an epoch number; `now`, `today` or `yesterday`; or how long ago, such as `24h`.
pub fn instant(text: &str) -> Result<i64, &'static str> {
    instant_at(text, time::now())
        .ok_or("write a time like 2026-03-01 or 2026-03-01T10:30 (year first, UTC), or an age like 24h")
}

fn instant_at(text: &str, now: i64) -> Option<i64> {
    let text = text.trim_start_matches('\u{feff}').trim().to_uppercase().replace('/', "-");
    let today = now - now.rem_euclid(DAY_MS);
    let age = text.trim_start_matches("NOW").trim_start_matches(['-', ' ']).trim_end_matches("AGO");
    match text.as_str() {
        "NOW" => Some(now),
        "TODAY" => Some(today),
        "YESTERDAY" => Some(today - DAY_MS),
        // As epoch seconds, 20260301 would be in 1970.
        digits if digits.len() == 8 && digits.bytes().all(|b| b.is_ascii_digit()) => {
            time::parse(&format!("{digits}T00")).map(|time| time.millis)
        }
        // A short number may be a year, or an age without its unit.
        digits if digits != "0" && digits.parse().is_ok_and(|number: u32| number < 100_000_000) => None,
        text => time::parse(text)
            .map(|time| time.millis)
            .or_else(|| now.checked_sub(duration(age.trim()).ok()?.as_millis().try_into().ok()?)),
    }
}

/// Value parser for a size such as `64MiB`.
pub fn size(text: &str) -> Result<u64, String> {
    text.trim().parse::<bytesize::ByteSize>().map(|size| size.as_u64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let today = 1_798_848_000_000;
        let at = |text| instant_at(text, today + DAY_MS / 2);
        let dates =
            ["2027-01-02", " 2027/01/02 ", "20270102", "2027-01-02t02:00+02:00", "2027-01-02 00:00 utc"];
        for text in dates.into_iter().chain(["1798848000", "Today", "12h", "-12H", "12 hours ago", "now-12h"])
        {
            assert_eq!(at(text), Some(today), "{text}");
        }
        for text in ["", "24", "2027", "01/02/2027", "2027-02-30", "soon", "99999999999y"] {
            assert_eq!(at(text), None, "{text}");
        }
    }
}
