//! JSON strings, eight bytes at a time.

use std::borrow::Cow;

use super::{Invalid, Scalar};

const EACH: u64 = u64::from_le_bytes([1; 8]);

/// How many of eight bytes come before the first quote, backslash or control character.
#[inline(always)]
fn ordinary_bytes(chunk: &[u8; 8]) -> usize {
    let word = u64::from_le_bytes(*chunk);
    let below = |word: u64, limit: u64| word.wrapping_sub(EACH * limit) & !word;
    let special = below(word ^ (EACH * 0x22), 1) | below(word ^ (EACH * 0x5c), 1) | below(word, 0x20);
    (special & (EACH * 0x80)).trailing_zeros() as usize / 8
}

fn is_special(byte: u8) -> bool {
    byte == b'"' || byte == b'\\' || byte < 0x20
}

/// The position of the next byte that is not simply itself.
#[inline(always)]
fn next_special(text: &[u8], mut at: usize) -> Result<usize, Invalid> {
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        match ordinary_bytes(chunk) {
            8 => at += 8,
            count => return Ok(at + count),
        }
    }
    (at..text.len()).find(|&at| is_special(text[at])).ok_or(Invalid)
}

/// The UTF-16 unit that the escape at `at` stands for, and the escape's length.
#[inline(always)]
fn escape(text: &[u8], at: usize) -> Result<(u16, usize), Invalid> {
    let byte = match text.get(at..at + 2).ok_or(Invalid)? {
        [b'\\', same @ (b'"' | b'\\' | b'/')] => *same,
        b"\\n" => b'\n',
        b"\\t" => b'\t',
        b"\\r" => b'\r',
        b"\\b" => 8,
        b"\\f" => 12,
        b"\\u" => {
            let mut digits =
                text.get(at + 2..at + 6).ok_or(Invalid)?.iter().map(|&b| char::from(b).to_digit(16));
            return Ok((
                digits.try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16)).ok_or(Invalid)?,
                6,
            ));
        }
        _ => return Err(Invalid),
    };
    Ok((byte.into(), 2))
}

/// Checks the string whose content starts at `at`, and returns the position after its closing quote.
#[inline(always)]
pub(super) fn end(text: &[u8], mut at: usize) -> Result<usize, Invalid> {
    loop {
        at = next_special(text, at)?;
        if text[at] == b'"' {
            return Ok(at + 1);
        }
        at += escape(text, at)?.1;
    }
}

/// Like [`end`], and if the string has escapes, appends its value to `out`.
#[inline(always)]
pub(super) fn read(text: &[u8], start: usize, out: &mut Vec<u8>) -> Result<(Scalar, usize), Invalid> {
    let at = next_special(text, start)?;
    if text[at] == b'"' {
        return Ok((Scalar::Plain, at + 1));
    }
    out.extend_from_slice(&text[start..at]);
    read_escaped(text, at, out)
}

fn read_escaped(text: &[u8], mut at: usize, out: &mut Vec<u8>) -> Result<(Scalar, usize), Invalid> {
    while text[at] != b'"' {
        let (unit, length) = escape(text, at)?;
        at += length;
        if unit < 0x80 {
            out.push(unit as u8);
        } else {
            let low = escape(text, at).ok().filter(|_| (0xd800..0xdc00).contains(&unit));
            let Some(Ok(character)) =
                char::decode_utf16([unit].into_iter().chain(low.map(|low| low.0))).next()
            else {
                return Ok((Scalar::Unpaired, end(text, at)?));
            };
            at += low.map_or(0, |low| low.1);
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        at = copy_ordinary(text, at, out)?;
    }
    Ok((Scalar::Unescaped, at + 1))
}

/// Escapes come every few bytes in JSON within JSON, so a fixed copy and a cut beat a copy of the right length.
#[inline(always)]
fn copy_ordinary(text: &[u8], mut at: usize, out: &mut Vec<u8>) -> Result<usize, Invalid> {
    while let Some(chunk) = text[at..].first_chunk() {
        let count = ordinary_bytes(chunk);
        out.extend_from_slice(chunk);
        if count < 8 {
            out.truncate(out.len() - 8 + count);
            return Ok(at + count);
        }
        at += 8;
    }
    let special = next_special(text, at)?;
    out.extend_from_slice(&text[at..special]);
    Ok(special)
}

/// The value of a string, given with its quotes. `None` if it is not one that UTF-8 can hold.
pub fn unescape(quoted: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut value = Vec::new();
    match read(quoted.strip_prefix(b"\"")?, 0, &mut value).ok()? {
        (Scalar::Plain, end) => Some(Cow::Borrowed(&quoted[1..end])),
        (Scalar::Unescaped, _) => Some(Cow::Owned(value)),
        _ => None,
    }
}
