//! Kubernetes quantities, so that a diff does not show `1000m` against `1`.

/// The number that a quantity such as `500m`, `1Gi` or `2e3` stands for.
pub(crate) fn amount(text: &str) -> Option<f64> {
    const DECIMAL: [(&str, i32); 9] =
        [("n", -9), ("u", -6), ("m", -3), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let binary = BINARY
        .iter()
        .zip(1..)
        .find_map(|(suffix, power)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * 1024_f64.powi(power)));
    let decimal =
        || DECIMAL.iter().find_map(|(suffix, power)| format!("{}e{power}", text.strip_suffix(suffix)?).parse().ok());
    binary.or_else(decimal).or_else(|| text.parse().ok())
}
