//! The one way out for text: to the terminal and the report files, without secrets. A closed pipe is no error.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fencecheck_events::{Event, Exit, Fault, Texts};
use fencecheck_output::{FileKind, defuse, defuse_json, hide_secrets, is_on_github};
use fencecheck_report::{HTML, JUNIT, MARKDOWN, Run, SARIF, Text};
use fencecheck_runner::faults_in;
use itertools::Itertools;

use crate::arguments::{Format, Reports};
use crate::relay::{Stream, print_to};

/// Its secrets must be hidden already, since by now they may be escaped or cut short.
fn print(stream: Stream, text: &str) {
    print_to(stream, &defuse(text));
}

/// Prints a line of the result.
pub fn say(line: impl std::fmt::Display) {
    print(Stream::Result, &hide_secrets(&format!("{line}\n")));
}

/// Prints a line that is not part of the result.
pub fn complain(line: impl std::fmt::Display) {
    print(Stream::Remarks, &hide_secrets(&format!("{line}\n")));
}

/// Prints help or a usage error. `--format json` promises a document even then.
pub fn usage_error(error: &clap::Error) -> ExitCode {
    error.print().ok();
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let wants_json: bool = words.iter().any(|it| it == "--format=json")
        || words.iter().tuple_windows().any(|(a, b)| a == "--format" && b == "json");
    if error.use_stderr() && wants_json {
        let mut run: Run = Run::default();
        run.record(Event::Fault(Fault::new(Exit::BadInput, error.to_string())));
        say(format!("{:#}", run.json()));
    }
    ExitCode::from(error.exit_code() as u8)
}

/// The reporters of one run.
pub struct Output<'a> {
    reports: &'a Reports,
    /// Where `review` writes its SARIF report.
    pub sarif: Option<&'a Path>,
    text: RefCell<Text>,
    run: RefCell<Run>,
}

impl<'a> Output<'a> {
    pub fn new(reports: &'a Reports) -> Self {
        let mut text: Text = Text::default();
        text.verbose = reports.verbose;
        Self { reports, sarif: None, text: text.into(), run: RefCell::default() }
    }

    pub fn send(&self, mut event: Event) {
        event.rewrite(&hide_secrets);
        match &event {
            Event::Progress(what) => complain(what),
            Event::Fault(fault) => complain(format!("error: {}", fault.message)),
            _ if self.reports.format == Format::Text => print(Stream::Result, &self.text.borrow_mut().render(&event)),
            _ => {}
        }
        self.run.borrow_mut().record(event);
    }

    pub fn fail(&self, error: &anyhow::Error) {
        faults_in(error).into_iter().for_each(|fault| self.send(Event::Fault(fault)));
    }

    /// Writes the reports, and returns the exit code.
    pub fn finish(self) -> u8 {
        let files: [(Option<&Path>, FileKind, Render); 4] = [
            (self.reports.junit.as_deref(), JUNIT, fencecheck_report::junit),
            (self.reports.html.as_deref(), HTML, fencecheck_report::html),
            (self.reports.markdown.as_deref(), MARKDOWN, fencecheck_report::markdown),
            (self.sarif, SARIF, |run| fencecheck_report::sarif(run, &in_the_workspace)),
        ];
        for (path, kind, render) in files {
            let Some((path, text)) = path.map(|path| (path, render(&self.run.borrow()))) else { continue };
            // A warm process has to pass it on, as its own standard output leads nowhere.
            if path == Path::new("/dev/stdout") {
                print(Stream::Result, &text);
            } else if let Err(cause) = kind.write(path, &text) {
                self.send(Event::Fault(Fault::new(Exit::BadInput, cause)));
            }
        }
        let run: Run = self.run.into_inner();
        let (report, annotated) = match self.reports.format {
            Format::Text => (self.text.into_inner().finish(&run), Stream::Result),
            Format::Json => (defuse_json(&format!("{:#}\n", run.json())), Stream::Remarks),
            Format::Markdown => (fencecheck_report::markdown(&run), Stream::Remarks),
        };
        print(Stream::Result, &report);
        if is_on_github() {
            print_to(annotated, &tell_github(&run));
        }
        run.exit().code()
    }
}

/// Adds the run to the step summary, as GitHub shows only ten annotations, and returns those.
fn tell_github(run: &Run) -> String {
    if let Some(summary) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let file = std::fs::OpenOptions::new().create(true).append(true).open(summary);
        file.and_then(|mut file| writeln!(file, "{}", fencecheck_report::markdown(run))).ok();
    }
    fencecheck_report::annotations_within(run, &in_the_workspace)
}

/// A file's path as GitHub knows it, where this runs there.
fn in_the_workspace(file: &str) -> String {
    let root = std::env::var_os("GITHUB_WORKSPACE").and_then(|it| PathBuf::from(it).canonicalize().ok());
    let within = || Some(Path::new(file).canonicalize().ok()?.strip_prefix(root?).ok()?.display().to_string());
    within().unwrap_or_else(|| file.into())
}

type Render = fn(&Run) -> String;
