//! Reads an event's description from a request's path and query string.

use std::borrow::Cow;

use hyper::Uri;
use percent_encoding::percent_decode;

use crate::intake::{DEFAULT_TYPE, Description, Refusal};

/// What follows `/event/`, or an empty string for `/event`. `None` for any other path.
pub(super) fn type_in_path(path: &str) -> Option<&str> {
    let rest = path.strip_prefix("/event")?;
    let name = if rest.is_empty() { rest } else { rest.strip_prefix('/')? };
    Some(name.strip_suffix('/').unwrap_or(name))
}

/// Also returns the `payload` parameter, which stands in for an empty body.
pub fn parse(uri: &Uri, body_is_empty: bool) -> Result<(Description<'_>, Option<Vec<u8>>), Refusal> {
    let in_path = type_in_path(uri.path()).filter(|name| !name.is_empty());
    let (mut description, mut event_type, mut payload) = (Description::default(), None, None);
    for parameter in uri.query().unwrap_or_default().split('&') {
        let Some((name, value)) = parameter.split_once('=').filter(|(_, value)| !value.is_empty()) else {
            continue;
        };
        let name = text(name, "a parameter's name")?;
        let is = |special: &str| name.eq_ignore_ascii_case(special);
        if is("payload") && body_is_empty {
            set_once(&mut payload, bytes(value).into_owned(), &name)?;
        } else if is("event_type") && in_path.is_none() {
            set_once(&mut event_type, text(value, &name)?, &name)?;
        } else if is("event_time") {
            set_once(&mut description.event_time, with_offset_sign(text(value, &name)?), &name)?;
        } else {
            let value = text(value, &name)?;
            description.dimensions.push((name, value));
        }
    }
    let in_path = in_path.map(|name| text(name, "the event type")).transpose()?;
    description.event_type = in_path.or(event_type).unwrap_or(DEFAULT_TYPE.into());
    Ok((description, payload))
}

fn set_once<T: PartialEq>(slot: &mut Option<T>, value: T, name: &str) -> Result<(), Refusal> {
    if slot.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(Refusal::Invalid(format!("the parameter {name:?} is given two values")));
    }
    *slot = Some(value);
    Ok(())
}

fn bytes(encoded: &str) -> Cow<'_, [u8]> {
    if encoded.contains('+') {
        percent_decode(encoded.replace('+', " ").as_bytes()).collect::<Vec<_>>().into()
    } else {
        percent_decode(encoded.as_bytes()).into()
    }
}

fn text<'a>(encoded: &'a str, what: &str) -> Result<Cow<'a, str>, Refusal> {
    match bytes(encoded) {
        Cow::Borrowed(_) => Ok(encoded.into()),
        Cow::Owned(bytes) => String::from_utf8(bytes)
            .map(Cow::Owned)
            .map_err(|_| Refusal::Invalid(format!("{what} is not UTF-8 once percent-decoded"))),
    }
}

/// An offset's `+`, typed as it is in a URL, arrives as a space.
fn with_offset_sign(time: Cow<'_, str>) -> Cow<'_, str> {
    match time.rsplit_once(' ') {
        Some((local, offset)) if local.contains(':') && offset.starts_with(['0', '1']) => {
            format!("{local}+{offset}").into()
        }
        _ => time,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_parameters_are_skipped_and_the_payload_is_any_bytes() {
        let uri = Uri::from_static("/event?a=1&&b=x+%C3%A9&&c=&payload=%00%FF");
        let (description, payload) = parse(&uri, true).unwrap();
        assert_eq!(description.event_type, "events");
        assert_eq!(description.dimensions, [("a".into(), "1".into()), ("b".into(), "x é".into())]);
        assert_eq!(payload.unwrap(), b"\0\xff");
    }

    #[test]
    fn an_unescaped_offset_keeps_its_sign() {
        for (query, time) in [
            ("2027-01-02T08:00:00+02:00", "2027-01-02T08:00:00+02:00"),
            ("2027-01-02+08:00:00", "2027-01-02 08:00:00"),
        ] {
            let uri: Uri = format!("/event/t?event_time={query}").parse().unwrap();
            assert_eq!(parse(&uri, false).unwrap().0.event_time.unwrap(), time);
        }
    }
}
