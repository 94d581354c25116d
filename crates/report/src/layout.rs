//! How text is laid out on a terminal.

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const UNSURE: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const INDENT: &str = "    ";
/// The most columns that a line of a passing run takes.
pub(crate) const WIDTH: usize = 120;

/// Text from a server or a program must not move the cursor or change the colours.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', " ")
}

pub(crate) fn line(word: &str, style: Style, rest: &str) -> String {
    format!("{style}{word}{style:#}{:pad$} {}\n", "", printable(rest), pad = 6_usize.saturating_sub(word.len()))
}

pub(crate) fn indent(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("{INDENT}{}\n", printable(line).trim_end())).collect()
}

pub(crate) fn quote(text: &str) -> String {
    text.lines().map(|line| format!("  | {line}\n")).collect()
}

/// Text on as many lines as it needs, the later ones set in further.
pub(crate) fn wrapped(margin: &str, text: &str) -> String {
    let hanging = format!("{margin}  ");
    let options = Options::new(WIDTH)
        .initial_indent(margin)
        .subsequent_indent(&hanging)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Text that is cut to a width, and says so.
pub(crate) fn clipped(text: &str, width: usize) -> String {
    let text = printable(text).replace('\t', " ");
    if display_width(&text) <= width {
        return text;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += display_width(c.encode_utf8(&mut [0; 4]));
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
