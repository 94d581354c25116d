//! What a scalar means to kubectl, whose YAML library follows YAML 1.1 with Go's number syntax.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

/// The value of a scalar. `tag` is a core tag without its `!!`.
pub(crate) fn resolve(text: &str, plain: bool, tag: Option<&str>) -> Result<Value, String> {
    match tag {
        Some("binary") => BASE64_STANDARD
            .decode(text.split_whitespace().collect::<String>())
            .map(|bytes| String::from_utf8_lossy(&bytes).into())
            .map_err(|_| "a !!binary value must be base64".into()),
        Some("int" | "float" | "bool" | "null") => unquoted(text),
        None if plain => unquoted(text),
        _ => Ok(text.into()),
    }
}

fn unquoted(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ if matches!(text.trim_start_matches(['+', '-']), ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") => {
            return Err("JSON has no infinity and no NaN; put this value in quotes".into());
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text: String = text.replace('_', "").to_ascii_lowercase();
    if let Some(whole) = integer(&text) {
        return Some(whole.into());
    }
    let float: f64 = text.parse().ok().filter(|float: &f64| float.is_finite())?;
    // kubectl passes through JSON, where 1.0 is written 1.
    Some(if float.fract() == 0.0 && float.abs() < i64::MAX as f64 { (float as i64).into() } else { float.into() })
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'o', ..] => (8, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok().filter(|_| !digits.starts_with(['+', '-']))
}
