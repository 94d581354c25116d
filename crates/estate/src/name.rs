//! Estate names.

/// Accepts a name that is a valid, non-empty label value.
pub(crate) fn estate_name(name: &str) -> Result<String, String> {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    let is_valid: bool = name.len() <= 63
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|c| is_edge(c) || "-_.".contains(c));
    if !is_valid {
        return Err(format!(
            "`{name}` is not a valid estate name: use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"
        ));
    }
    Ok(name.into())
}
