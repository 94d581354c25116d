//! The API server's `--token-auth-file`: CSV rows of token, user, uid and an optional list of groups.

use std::fmt;

use secrecy::{ExposeSecret, SecretString};

use crate::User;

/// One token and the user that it authenticates.
#[derive(Clone, Debug)]
pub struct Row {
    /// The bearer token.
    pub token: SecretString,
    /// Who presents it.
    pub user: User,
}

/// What the API server would load from a file.
#[derive(Debug, Default)]
pub struct TokenFile {
    /// The rows in force.
    pub rows: Vec<Row>,
    /// Rows that the server skips or reads otherwise than their author may think.
    pub warnings: Vec<RowError>,
}

/// A fault in one row. It never holds any of the row's text.
#[derive(Debug, PartialEq, Eq)]
pub struct RowError {
    /// The line on which the row starts, from 1.
    pub line: usize,
    /// What is wrong.
    pub cause: &'static str,
}

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}: {}", self.line, self.cause)
    }
}

impl std::error::Error for RowError {}

/// Reads the file as the API server does: nothing is trimmed, an empty token is skipped and a repeated one wins last.
pub fn parse(text: &str) -> Result<TokenFile, RowError> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut record: csv::StringRecord = csv::StringRecord::new();
    let mut file: TokenFile = TokenFile::default();
    loop {
        let from: usize = reader.position().byte() as usize;
        let start: usize = text.len() - text[from..].trim_start_matches(['\r', '\n', '\u{feff}']).len();
        let line: usize = text[..start].matches('\n').count() + 1;
        let at = |cause: &'static str| RowError { line, cause };
        if !reader.read_record(&mut record).map_err(|_| at("is not CSV"))? {
            return Ok(file);
        }
        if !is_quoted_strictly(text[start..reader.position().byte() as usize].trim_end_matches(['\r', '\n']), &record) {
            return Err(at("has a stray quote; a quoted field starts right after its comma and ends at the next"));
        }
        if record.len() < 3 {
            return Err(at("needs at least three columns, separated by commas: token, user and uid"));
        }
        if record.len() > 4 {
            file.warnings.push(at("has more than four columns, and the rest are ignored; quote the list of groups"));
        }
        if record.iter().any(|field| field != field.trim()) {
            file.warnings.push(at("has spaces around a value, which the API server keeps"));
        }
        if record[0].is_empty() {
            file.warnings.push(at("has an empty token and is skipped"));
            continue;
        }
        if let Some(earlier) = file.rows.iter().position(|row| row.token.expose_secret() == &record[0]) {
            file.rows.remove(earlier);
            file.warnings.push(at("repeats an earlier row's token and replaces that row"));
        }
        let groups = record.get(3).into_iter().flat_map(|groups| groups.split(','));
        let user: User = User { uid: record[2].into(), ..User::new(&record[1], groups) };
        file.rows.push(Row { token: record[0].into(), user });
    }
}

/// Go's CSV reader refuses the loose quoting that the `csv` crate forgives.
fn is_quoted_strictly(mut raw: &str, record: &csv::StringRecord) -> bool {
    record.iter().all(|field| {
        let quoted: String = format!("\"{}\"", field.replace('"', "\"\""));
        let rest: Option<&str> =
            raw.strip_prefix(&quoted).or_else(|| raw.strip_prefix(field).filter(|_| !field.contains('"')));
        rest.filter(|rest| rest.is_empty() || rest.starts_with(','))
            .inspect(|rest| raw = rest.strip_prefix(',').unwrap_or(rest))
            .is_some()
    })
}

/// Writes rows in the form that the API server reads.
pub fn write(rows: &[Row]) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for Row { token, user } in rows {
        let groups: String = user.groups.join(",");
        let fields: [&str; 4] = [token.expose_secret(), &user.username, &user.uid, &groups];
        let used: usize = if user.groups.is_empty() { 3 } else { 4 };
        writer.write_record(&fields[..used]).expect("writing to memory cannot fail");
    }
    writer.into_inner().expect("writing to memory cannot fail")
}
