//! What a misspelt word may have meant.

/// The end of a message about an unknown word: the nearest known one, or all of them when they are few.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(word, known.iter().copied()) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None if (1..=40).contains(&known.len()) => format!("; expected one of: {}", known.join(", ")),
        _ => String::new(),
    }
}

/// The known word that `word` could be a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &other.to_lowercase());
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|other| likeness(other) >= 0.6)
}
