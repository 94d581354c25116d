//! What the common functions of Kubernetes' CEL are expected to give.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use itertools::Itertools;
use regex::Regex;
use serde_json::Value::{self, Array, Number, Object, String as Text};

use super::value::{Data, are_equal, number};
use crate::cel::Binary;

const UNITS: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
    ("Ei", 1_152_921_504_606_846_976.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("", 1.0),
];
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:([a-z][a-z0-9+.-]*)://(([^/:?#]*)(?::(\d+))?)|$^)?(/[^?#]*)?(?:[?#].*)?$")
        .expect("the pattern is fixed")
});
/// The functions that read one part of a URL, in the order of the pattern's groups.
pub(super) const URL_PARTS: [&str; 5] = ["getScheme", "getHost", "getHostname", "getPort", "getEscapedPath"];

pub(super) fn quantity(text: &str) -> Option<f64> {
    let with_unit = |(unit, size): &(&str, f64)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size);
    UNITS.iter().find_map(with_unit).filter(|amount| amount.is_finite()).map(|amount| (amount * 1e9).round() / 1e9)
}

pub(super) fn quantity_text(amount: f64) -> String {
    let whole = UNITS[..3].iter().rev().find(|(_, size)| amount != 0.0 && amount % size == 0.0);
    match whole {
        Some((unit, size)) => format!("{}{unit}", amount / size),
        None if amount.fract() == 0.0 => amount.to_string(),
        None => format!("{}m", (amount * 1000.0).round()),
    }
}

fn with_pattern<T>(pattern: &str, work: impl FnOnce(&Regex) -> T) -> Option<T> {
    thread_local! {
        static COMPILED: RefCell<HashMap<String, Option<Regex>>> = RefCell::default();
    }
    COMPILED
        .with_borrow_mut(|all| all.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).ok()).as_ref().map(work))
}

pub(super) fn url_part(url: &str, function: &str) -> Option<std::ops::Range<usize>> {
    let group = URL_PARTS.iter().position(|name| *name == function)? + 1;
    Some(URL.captures(url)?.get(group).map_or(url.len()..url.len(), |found| found.range()))
}

fn has(list: &[Value], item: &Value) -> bool {
    list.iter().any(|own| are_equal(own, item))
}

/// `None` is an error.
pub(super) fn binary(operator: Binary, left: &Value, right: &Value) -> Option<Value> {
    let order = || match (left, right) {
        (Text(left), Text(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    };
    let numbers = || left.as_f64().zip(right.as_f64());
    Some(match (operator, left, right) {
        (Binary::Equal, ..) => are_equal(left, right).into(),
        (Binary::NotEqual, ..) => (!are_equal(left, right)).into(),
        (Binary::Less, ..) => order()?.is_lt().into(),
        (Binary::AtMost, ..) => order()?.is_le().into(),
        (Binary::Greater, ..) => order()?.is_gt().into(),
        (Binary::AtLeast, ..) => order()?.is_ge().into(),
        (Binary::In, _, Object(fields)) => left.as_str().is_some_and(|key| fields.contains_key(key)).into(),
        (Binary::In, ..) => has(right.as_array()?, left).into(),
        (Binary::Add, Text(left), Text(right)) => format!("{left}{right}").into(),
        (Binary::Add, Array(left), Array(right)) => [&left[..], right].concat().into(),
        (Binary::Add, ..) => numbers().map(|(left, right)| number(left + right))?,
        (Binary::Subtract, ..) => numbers().map(|(left, right)| number(left - right))?,
        (Binary::Multiply, ..) => numbers().map(|(left, right)| number(left * right))?,
        (Binary::Divide, ..) if left.is_i64() => left.as_i64()?.checked_div(right.as_i64()?)?.into(),
        (Binary::Divide, ..) => numbers().map(|(left, right)| (left / right).into())?,
        (Binary::Remainder, ..) => left.as_i64()?.checked_rem(right.as_i64()?)?.into(),
    })
}

/// The receiver is the first argument.
pub(super) fn call<'w>(name: &str, arguments: &[&Value]) -> Data<'w> {
    let known = match arguments {
        [Text(text)] => of_a_text(name, text),
        [Text(text), Text(other)] => of_two_texts(name, text, other),
        [Array(items), rest @ ..] => of_a_list(name, items, rest),
        [Number(_), ..] => of_numbers(name, &arguments.iter().filter_map(|argument| argument.as_f64()).collect_vec()),
        _ => None,
    };
    match known.or_else(|| of_anything(name, arguments)) {
        Some(result) => result.map_or(Data::Error, Data::of),
        None if arguments.first().is_some_and(|first| first.is_null()) => Data::Error,
        None => Data::Unknown,
    }
}

/// The outer `None` is a function that is not known, and the inner one an error.
type Known = Option<Option<Value>>;

fn of_a_text(name: &str, text: &str) -> Known {
    let is_a_url = || !text.is_empty() && URL.is_match(text);
    Some(match name {
        "size" => Some(text.chars().count().into()),
        "lowerAscii" => Some(text.to_ascii_lowercase().into()),
        "upperAscii" => Some(text.to_ascii_uppercase().into()),
        "trim" => Some(text.trim().into()),
        "string" => Some(text.into()),
        "int" | "uint" => text.parse::<i64>().ok().map(Value::from),
        "double" => text.parse::<f64>().ok().map(Value::from),
        "bool" => text.to_lowercase().parse::<bool>().ok().map(Value::from),
        "quantity" => quantity(text).map(number),
        "isQuantity" => Some(quantity(text).is_some().into()),
        "duration" => humantime::parse_duration(text).ok().map(|length| number(length.as_secs_f64())),
        "timestamp" => humantime::parse_rfc3339(text)
            .ok()
            .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
            .map(|since| since.as_secs().into()),
        "url" => is_a_url().then(|| text.into()),
        "isURL" => Some(is_a_url().into()),
        "ip" => text
            .parse::<IpAddr>()
            .ok()
            .or(text.parse::<IpNet>().ok().map(|net| net.addr()))
            .map(|address| address.to_string().into()),
        "isIP" => Some(text.parse::<IpAddr>().is_ok().into()),
        "family" => text.parse::<IpAddr>().ok().map(|address| if address.is_ipv4() { 4 } else { 6 }.into()),
        "cidr" => text.parse::<IpNet>().ok().map(|_| text.into()),
        "isCIDR" => Some(text.parse::<IpNet>().is_ok().into()),
        "prefixLength" => text.parse::<IpNet>().ok().map(|net| net.prefix_len().into()),
        _ => Some(text[url_part(text, name)?].into()),
    })
}

fn of_two_texts(name: &str, text: &str, other: &str) -> Known {
    let index = |byte: Option<usize>| Some(byte.map_or(-1, |byte| text[..byte].chars().count() as i64).into());
    let net = || text.parse::<IpNet>().ok();
    Some(match name {
        "startsWith" => Some(text.starts_with(other).into()),
        "endsWith" => Some(text.ends_with(other).into()),
        "contains" => Some(text.contains(other).into()),
        "indexOf" => index(text.find(other)),
        "lastIndexOf" => index(text.rfind(other)),
        "split" if !other.is_empty() => Some(text.split(other).collect()),
        "matches" => Some(with_pattern(other, |pattern| pattern.is_match(text))?.into()),
        "find" => Some(with_pattern(other, |pattern| pattern.find(text).map_or("", |found| found.as_str()))?.into()),
        "findAll" => {
            Some(with_pattern(other, |pattern| pattern.find_iter(text).map(|found| found.as_str()).collect())?)
        }
        "containsIP" => net().zip(other.parse::<IpAddr>().ok()).map(|(net, address)| net.contains(&address).into()),
        "containsCIDR" => net().zip(other.parse::<IpNet>().ok()).map(|(net, inner)| net.contains(&inner).into()),
        _ => return None,
    })
}

fn of_a_list(name: &str, items: &[Value], rest: &[&Value]) -> Known {
    let numbers = || items.iter().filter_map(Value::as_f64);
    let holds_all = |these: &[Value], those: &[Value]| those.iter().all(|item| has(these, item));
    Some(Some(match (name, rest) {
        ("size", []) => items.len().into(),
        ("join", _) => items
            .iter()
            .filter_map(Value::as_str)
            .join(rest.first().and_then(|sign| sign.as_str()).unwrap_or(""))
            .into(),
        ("sum", []) => number(numbers().sum()),
        ("min", []) => return Some(numbers().reduce(f64::min).map(number)),
        ("max", []) => return Some(numbers().reduce(f64::max).map(number)),
        ("distinct", []) => items.iter().unique().cloned().collect(),
        ("flatten", []) => {
            items.iter().flat_map(|item| item.as_array().cloned().unwrap_or_else(|| vec![item.clone()])).collect()
        }
        ("indexOf", [item]) => items.iter().position(|own| are_equal(own, item)).map_or(-1, |at| at as i64).into(),
        ("sets.contains", [Array(others)]) => holds_all(items, others).into(),
        ("sets.equivalent", [Array(others)]) => (holds_all(items, others) && holds_all(others, items)).into(),
        ("sets.intersects", [Array(others)]) => others.iter().any(|item| has(items, item)).into(),
        _ => return None,
    }))
}

fn of_numbers(name: &str, numbers: &[f64]) -> Known {
    Some(Some(match (name, numbers) {
        ("string", [one]) => one.to_string().into(),
        ("int" | "uint", [one]) => number(one.trunc()),
        ("double" | "asApproximateFloat", [one]) => (*one).into(),
        ("asInteger", [one]) => return Some((one.fract() == 0.0).then(|| number(*one))),
        ("isInteger", [one]) => (one.fract() == 0.0).into(),
        ("sign", [one]) => (one.total_cmp(&0.0) as i64).into(),
        ("compareTo", [one, other]) => (one.total_cmp(other) as i64).into(),
        ("isLessThan", [one, other]) => (one < other).into(),
        ("isGreaterThan", [one, other]) => (one > other).into(),
        ("add", [one, other]) => number(one + other),
        ("sub", [one, other]) => number(one - other),
        _ => return None,
    }))
}

fn of_anything(name: &str, arguments: &[&Value]) -> Known {
    let index = |value: &Value| value.as_u64().map(|at| at as usize);
    Some(match (name, arguments) {
        ("size", [Object(fields)]) => Some(fields.len().into()),
        ("string", [Value::Bool(flag)]) => Some(flag.to_string().into()),
        ("type", [value]) => Some(type_of(value).into()),
        ("replace", [Text(text), Text(from), Text(to)]) => Some(text.replace(from, to).into()),
        ("split", [Text(text), Text(sign), most]) if !sign.is_empty() => {
            Some(text.splitn(index(most).unwrap_or(usize::MAX), sign).collect())
        }
        ("charAt", [Text(text), at]) => index(at).map(|at| text.chars().skip(at).take(1).collect::<String>().into()),
        ("substring", [Text(text), from, rest @ ..]) => {
            let letters = text.chars().collect_vec();
            let range = index(from).zip(rest.first().map_or(Some(letters.len()), |to| index(to)));
            range.and_then(|(from, to)| letters.get(from..to)).map(|part| part.iter().collect::<String>().into())
        }
        ("size" | "startsWith" | "endsWith" | "contains" | "split" | "lowerAscii" | "int" | "quantity", _) => None,
        _ => return None,
    })
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null_type",
        Value::Bool(_) => "bool",
        Number(number) if number.is_f64() => "double",
        Number(_) => "int",
        Text(_) => "string",
        Array(_) => "list",
        Object(_) => "map",
    }
}
