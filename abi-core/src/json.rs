//! Strangers' JSON: reading it, and one spelling for each value, so that it can be hashed or signed.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 32;
/// `serde_json` takes an object with such a key for other JSON in a string, with no limit on its depth.
const RESERVED: &str = "$serde_json::private::";

/// Why some bytes have no canonical form.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// Not JSON in UTF-8.
    #[error("it is not valid JSON: {0}")]
    Syntax(String),
    /// Readers would disagree on which value counts.
    #[error("an object has the key {0:?} twice; keep one")]
    RepeatedKey(String),
    /// Beyond a double's range, and not written as an integer.
    #[error("a number is too large; write it as an integer or a string")]
    Overflow,
    /// Nested past the limit.
    #[error("it is nested more than {MAX_DEPTH} deep; flatten it")]
    TooDeep,
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        Self::Syntax(error.to_string())
    }
}

/// Like `serde_json::from_slice`, but what is read is what was written, and its depth is limited.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    let is_reserved = |text: &[u8]| {
        matches!(text.first(), Some(b'$' | b'\\'))
            && serde_json::from_slice::<String>(&[b"\"", text, b"\""].concat())
                .is_ok_and(|key| key.starts_with(RESERVED))
    };
    let mut before = &[][..];
    for text in json.split(|byte| *byte == b'"') {
        if before.len() > RESERVED.len()
            && text.trim_ascii_start().starts_with(b":")
            && is_reserved(before)
        {
            return Err(de::Error::custom(format_args!("a key begins with {RESERVED}; rename it")));
        }
        before = text;
    }
    serde_json::from_slice(json)
}

/// The form of RFC 8785, except that a number written as an integer keeps all its digits.
///
/// ```
/// let json = br#"{ "b": 1.50, "a": 12345678901234567890123 }"#;
/// assert_eq!(abi_core::json::canonical(json)?, r#"{"a":12345678901234567890123,"b":1.5}"#);
/// # Ok::<(), abi_core::json::JsonError>(())
/// ```
pub fn canonical(json: &[u8]) -> Result<String, JsonError> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let mut out = String::with_capacity(json.len());
    write(parse(json)?, 0, &mut out)?;
    Ok(out)
}

fn write(value: &RawValue, depth: usize, out: &mut String) -> Result<(), JsonError> {
    let text = value.get();
    match text.as_bytes().first() {
        Some(b'{' | b'[') if depth == MAX_DEPTH => return Err(JsonError::TooDeep),
        Some(b'{') => {
            let Members(mut members) = serde_json::from_str(text)?;
            members.sort_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
            if let Some([(key, _), _]) = members.array_windows().find(|[a, b]| a.0 == b.0) {
                return Err(JsonError::RepeatedKey(key.chars().take(64).collect()));
            }
            out.push('{');
            for (position, (key, member)) in members.iter().enumerate() {
                out.push_str(if position > 0 { "," } else { "" });
                out.push_str(&serde_json::to_string(key)?);
                out.push(':');
                write(member, depth + 1, out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            for (position, item) in serde_json::from_str::<Vec<_>>(text)?.into_iter().enumerate() {
                out.push_str(if position > 0 { "," } else { "" });
                write(item, depth + 1, out)?;
            }
            out.push(']');
        }
        Some(b'"') => out.push_str(&serde_json::to_string(&serde_json::from_str::<String>(text)?)?),
        Some(b'-' | b'0'..=b'9') if text.contains(['.', 'e', 'E']) || text == "-0" => {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            out.push_str(ryu_js::Buffer::new().format(number.ok_or(JsonError::Overflow)?));
        }
        _ => out.push_str(text),
    }
    Ok(())
}

/// An object's members, repeated keys included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'a> de::Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: de::MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(json: &str) -> Result<String, JsonError> {
        canonical(json.as_bytes())
    }

    #[test]
    fn numbers_are_spelled_as_javascript_does_and_integers_are_kept() {
        let json = "[1.0, -0, -0.0, 8E-2, 1e-6, 1e-7, 1e20, 1e21, 0.1000000000000000055, 9007199254740993]";
        let wanted = "[1,0,0,0.08,0.000001,1e-7,100000000000000000000,1e+21,0.1,9007199254740993]";
        assert_eq!(spelled(json).unwrap(), wanted);
    }

    #[test]
    fn keys_sort_by_utf_16_and_only_what_must_be_is_escaped() {
        let json = "\u{feff}{\"\\uff21\": \"\\u00e9\\/\\u001F\\u000a\",\r\n \"\\ud83d\\ude00\": null, \"\": {}}\n";
        assert_eq!(spelled(json).unwrap(), "{\"\":{},\"😀\":null,\"Ａ\":\"é/\\u001f\\n\"}");
    }

    #[test]
    fn a_key_that_would_unwrap_a_string_is_refused_in_any_spelling() {
        for key in ["$serde_json::private::RawValue", "\\u0024serde_json::private::Raw\\u0056alue"]
        {
            let json = format!(r#"[{{"a": 1, "{key}" : "[1]"}}]"#);
            assert!(
                parse::<serde_json::Value>(json.as_bytes()).is_err() && spelled(&json).is_err()
            );
            assert!(spelled(&format!(r#"["{key}", "{{\"{key}\": 1}}", {{"$ref": 1}}]"#)).is_ok());
        }
    }

    #[test]
    fn what_has_no_one_meaning_is_refused() {
        assert_eq!(spelled(r#"{"a":1,"\u0061":2}"#), Err(JsonError::RepeatedKey("a".into())));
        assert_eq!(spelled("[1e999]"), Err(JsonError::Overflow));
        for json in ["", "{", r#"["\ud800"]"#, "[01]", "{} {}"] {
            assert!(matches!(spelled(json), Err(JsonError::Syntax(_))), "{json}");
        }
        let nested = |depth| spelled(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(nested(32).is_ok());
        assert_eq!(nested(33), Err(JsonError::TooDeep));
        assert_eq!(nested(100_000), Err(JsonError::TooDeep));
    }
}
