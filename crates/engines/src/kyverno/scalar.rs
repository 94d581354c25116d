//! A pattern's scalar, such as `">=1Gi & <4Gi | none"`, as a test of one value.
//!
//! Kyverno compares as durations where both sides are one, then as quantities, and else as text with wildcards.

use std::cmp::Ordering;
use std::sync::LazyLock;

use fencecheck_kinds::FieldType;
use regex::Regex;
use serde_json::Value;

use crate::cel::{Test, all, any, compared, either, fits, fits_any, holds, literal, quoted};

const DURATION: &str = "^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$";
const QUANTITY: &str = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";
const RANGE: &str = r"^([-+]?\d+(?:\.\d+)?[A-Za-z]*)(!?-)([-+]?\d+(?:\.\d+)?[A-Za-z]*)$";
const OPERATORS: [(&str, &str); 5] = [(">=", ">="), ("<=", "<="), (">", ">"), ("<", "<"), ("!", "!=")];

static FORMS: LazyLock<[Regex; 3]> =
    LazyLock::new(|| [DURATION, QUANTITY, RANGE].map(|pattern| Regex::new(pattern).expect("the pattern is fixed")));

/// A value that is neither a list nor a map.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Absent,
    /// Its expression, and its type.
    At(&'a str, FieldType),
}

struct Comparison<'a> {
    operator: &'static str,
    operand: &'a str,
}

impl Comparison<'_> {
    fn is_a_duration(&self) -> bool {
        FORMS[0].is_match(self.operand)
    }

    fn is_a_quantity(&self) -> bool {
        FORMS[1].is_match(self.operand)
    }

    /// `fits` says whether the text fits the operand. Text has no order.
    fn as_text(&self, fits: Test) -> Test {
        match self.operator {
            "==" => fits,
            "!=" => !fits,
            _ => Test::Is(false),
        }
    }

    /// What is absent counts as zero beside a number, and fails beside a text.
    fn of_nothing(&self) -> bool {
        let digits = if self.is_a_quantity() { self.operand.split(['e', 'E']).next() } else { Some(self.operand) };
        let order = match digits.unwrap_or_default().contains(|c: char| matches!(c, '1'..='9')) {
            false => Ordering::Equal,
            true if self.operand.starts_with('-') => Ordering::Greater,
            true => Ordering::Less,
        };
        let holds = match self.operator {
            "==" => order.is_eq(),
            "!=" => order.is_ne(),
            ">" => order.is_gt(),
            ">=" => order.is_ge(),
            "<" => order.is_lt(),
            _ => order.is_le(),
        };
        holds && (self.is_a_duration() || self.is_a_quantity())
    }

    fn of_a_quantity(&self, text: &str) -> Test {
        compared(&format!("quantity({text}).compareTo(quantity({}))", quoted(self.operand)), self.operator, "0")
    }

    /// Where both sides are quantities and durations, the two orders are the same.
    fn of_a_text(&self, text: &str) -> Test {
        let mut test = self.as_text(fits_any(text, &[self.operand]));
        if self.is_a_duration() {
            let as_durations =
                compared(&format!("duration({text})"), self.operator, &format!("duration({})", quoted(self.operand)));
            test = either(holds(format!("{text}.matches({})", quoted(DURATION))), as_durations, test);
        }
        if self.is_a_quantity() {
            either(holds(format!("isQuantity({text})")), self.of_a_quantity(text), test)
        } else {
            test
        }
    }

    fn test(&self, value: Scalar<'_>) -> Test {
        let Scalar::At(value, holds_a) = value else { return Test::Is(self.of_nothing()) };
        match (holds_a, self.operand.parse::<i64>()) {
            (FieldType::Boolean, _) => {
                let [if_true, if_false] =
                    ["true", "false"].map(|text| self.as_text(Test::Is(fits(text, self.operand))));
                either(compared(value, "==", "true"), if_true, if_false)
            }
            (FieldType::Integer, Ok(number)) => compared(value, self.operator, &number.to_string()),
            (FieldType::Quantity, _) if self.is_a_quantity() => self.of_a_quantity(value),
            (FieldType::String | FieldType::Quantity, _) => self.of_a_text(value),
            _ => self.of_a_text(&format!("string({value})")),
        }
    }
}

fn of_a_term(term: &str, value: Scalar<'_>) -> Test {
    let test = |operator: &'static str, operand: &str| Comparison { operator, operand: operand.trim() }.test(value);
    let written = OPERATORS.iter().find_map(|(sign, operator)| Some((operator, term.strip_prefix(sign)?)));
    match (written.filter(|_| term.len() > 1), FORMS[2].captures(term).map(|range| range.extract().1)) {
        (Some((operator, operand)), _) => test(operator, operand),
        (_, Some([low, "-", high])) => all([test(">=", low), test("<=", high)]),
        (_, Some([low, _, high])) => any([test("<", low), test(">", high)]),
        _ => test("==", term),
    }
}

fn of_a_text(pattern: &str, value: Scalar<'_>) -> Test {
    let alternatives: Vec<&str> = pattern.split('|').map(|it| it.trim_matches(' ')).collect();
    let is_a_word = |term: &&str| !term.contains(['&', '<', '>', '!']) && !FORMS.iter().any(|form| form.is_match(term));
    match value {
        Scalar::At(text, FieldType::String) if alternatives.iter().all(is_a_word) => fits_any(text, &alternatives),
        _ => any(alternatives
            .iter()
            .map(|terms| all(terms.split('&').map(|term| of_a_term(term.trim_matches(' '), value))))),
    }
}

/// A number also matches a text that spells it.
fn of_a_number(number: &Value, value: &str, holds_a: FieldType) -> Test {
    let (sign, digits) =
        number.to_string().strip_prefix('-').map_or(("[+]?", number.to_string()), |rest| ("-", rest.into()));
    let spelling = format!("^{sign}0*{}{}$", digits.replace('.', "[.]"), if digits.contains('.') { "0*" } else { "" });
    let (equals, spells) =
        (compared(value, "==", &literal(number)), holds(format!("string({value}).matches({})", quoted(&spelling))));
    match holds_a {
        FieldType::Integer if number.is_i64() => equals,
        FieldType::Boolean => Test::Is(false),
        _ => spells,
    }
}

/// Whether a value matches a scalar of a pattern.
pub(super) fn test(pattern: &Value, value: Scalar<'_>) -> Test {
    let zeros = [(FieldType::Boolean, "false"), (FieldType::Integer, "0"), (FieldType::String, "''")];
    match (pattern, value) {
        (Value::String(text), _) => of_a_text(text, value),
        (_, Scalar::Absent) => Test::Is(pattern.is_null()),
        (Value::Null, Scalar::At(value, holds_a)) => {
            let possible = zeros.iter().filter(|(own, _)| [*own, FieldType::Any].contains(&holds_a));
            any(possible.map(|(_, zero)| compared(value, "==", zero)))
        }
        (Value::Bool(wanted), Scalar::At(value, FieldType::Boolean | FieldType::Any)) => {
            compared(value, "==", &wanted.to_string())
        }
        (Value::Number(_), Scalar::At(value, holds_a)) => of_a_number(pattern, value, holds_a),
        _ => Test::Is(false),
    }
}
