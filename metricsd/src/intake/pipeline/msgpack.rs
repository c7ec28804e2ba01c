//! Rewrites a JSON object as MessagePack, if its row would come out the same.
//!
//! The sink turns MessagePack back into compact JSON, and keeps arrays, maps and some numbers as that
//! text. So a value is converted only if it is already written as the sink would write it.

use metricsd_schemas::json::{self, Invalid, MAX_DEPTH, Scalar, Scanner};
use metricsd_schemas::without_bom;
use rmp::encode;

/// `None` if the payload must stay as it is.
pub(super) fn from_json(payload: &[u8]) -> Option<Vec<u8>> {
    let mut scanner = Scanner::new(simdutf8::basic::from_utf8(without_bom(payload)).ok()?.as_bytes());
    (scanner.peek() == b'{').then_some(())?;
    let out = Vec::with_capacity(payload.len());
    let mut converter = Converter { scanner, out, keys: Vec::new(), printed: Vec::new(), compact_bytes: 0 };
    converter.members(*b"{}", 1).and_then(|()| converter.scanner.finish()).ok()?;
    Some(converter.out)
}

struct Converter<'a> {
    scanner: Scanner<'a>,
    out: Vec<u8>,
    /// Those of the open objects.
    keys: Vec<&'a [u8]>,
    printed: Vec<u8>,
    /// How long the text so far would be without white space.
    compact_bytes: usize,
}

impl<'a> Converter<'a> {
    fn value(&mut self, depth: usize) -> Result<(), Invalid> {
        let (first, start, before) = (self.scanner.peek(), self.scanner.at, self.compact_bytes);
        match first {
            b'{' => self.members(*b"{}", depth + 1)?,
            b'[' => self.members(*b"[]", depth + 1)?,
            b'"' => self.scanner.skip(depth).and_then(|()| self.string(self.since(start)))?,
            _ => self.bare_scalar(first, start)?,
        }
        require(self.scanner.at - start == self.compact_bytes - before)
    }

    fn since(&self, start: usize) -> &'a [u8] {
        &self.scanner.text[start..self.scanner.at]
    }

    fn members(&mut self, [opener, closer]: [u8; 2], depth: usize) -> Result<(), Invalid> {
        require(depth <= MAX_DEPTH)?;
        let (header_at, first_key, mut count) = (self.out.len(), self.keys.len(), 0);
        // Most headers are one byte.
        self.out.push(0);
        let mut more = self.scanner.open(opener, closer)?;
        while more {
            if opener == b'{' {
                let text = self.scanner.text;
                let key = &text[self.scanner.key()?];
                self.string(key)?;
                self.keys.push(key);
            }
            self.value(depth)?;
            (count, more) = (count + 1, self.scanner.more(closer)?);
        }
        // A row with a repeated key keeps its payload, in whatever form that has.
        let keys = &mut self.keys[first_key..];
        keys.sort_unstable_by_key(|key| (key.len(), *key));
        require(keys.windows(2).all(|pair| pair[0] != pair[1]))?;
        self.compact_bytes += 1 + count.max(1) as usize + keys.len();
        self.keys.truncate(first_key);

        self.printed.clear();
        let write_header = if opener == b'{' { encode::write_map_len } else { encode::write_array_len };
        write_header(&mut self.printed, count).map_err(|_| Invalid)?;
        self.out.splice(header_at..=header_at, self.printed.iter().copied());
        Ok(())
    }

    fn string(&mut self, quoted: &[u8]) -> Result<(), Invalid> {
        let value = json::unescape(quoted).ok_or(Invalid)?;
        if value.len() + 2 != quoted.len() {
            self.prints_as(str::from_utf8(&value).map_err(|_| Invalid)?, quoted)?;
        }
        encode::write_str_len(&mut self.out, value.len() as u32).map_err(|_| Invalid)?;
        self.out.extend_from_slice(&value);
        self.compact_bytes += quoted.len();
        Ok(())
    }

    fn bare_scalar(&mut self, first: u8, start: usize) -> Result<(), Invalid> {
        let (scalar, text) = (self.scanner.scalar(first, &mut Vec::new())?, self.since(start));
        self.compact_bytes += text.len();
        let digits = || str::from_utf8(text).unwrap_or_default();
        require(match scalar {
            Scalar::Null => encode::write_nil(&mut self.out).is_ok(),
            Scalar::Bool(flag) => encode::write_bool(&mut self.out, flag).is_ok(),
            Scalar::Int(whole) => text != b"-0" && encode::write_sint(&mut self.out, whole).is_ok(),
            Scalar::Number if let Ok(whole) = digits().parse() => {
                encode::write_sint(&mut self.out, whole).is_ok()
            }
            Scalar::Number if let Ok(whole) = digits().parse() => {
                encode::write_uint(&mut self.out, whole).is_ok()
            }
            Scalar::Number if let Ok(number) = digits().parse::<f64>() => {
                self.prints_as(number, text).is_ok() && encode::write_f64(&mut self.out, number).is_ok()
            }
            _ => false,
        })
    }

    fn prints_as(&mut self, value: impl serde::Serialize, text: &[u8]) -> Result<(), Invalid> {
        self.printed.clear();
        require(serde_json::to_writer(&mut self.printed, &value).is_ok() && self.printed == text)
    }
}

fn require(condition: bool) -> Result<(), Invalid> {
    if condition { Ok(()) } else { Err(Invalid) }
}
