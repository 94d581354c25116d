//! Sends events to the terminal and the report files. A closed pipe is no error: the run goes on to its exit code.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fencecheck_events::{Event, Exit, Fault};
use fencecheck_report::{Run, Text};
use fencecheck_runner::faults_in;
use itertools::Itertools;

use crate::arguments::{Format, Reports};
use crate::relay::{Stream, print_to};

fn print(text: &str) {
    print_to(Stream::Result, text);
}

/// Prints a line of the result.
pub fn say(line: impl std::fmt::Display) {
    print(&format!("{line}\n"));
}

/// Prints a line that is not part of the result.
pub fn complain(line: impl std::fmt::Display) {
    print_to(Stream::Remarks, &format!("{line}\n"));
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
    text: RefCell<Text>,
    run: RefCell<Run>,
}

impl<'a> Output<'a> {
    pub fn new(reports: &'a Reports) -> Self {
        let mut text: Text = Text::default();
        text.verbose = reports.verbose;
        Self { reports, text: text.into(), run: RefCell::default() }
    }

    pub fn send(&self, event: Event) {
        match &event {
            Event::Progress(what) => complain(what),
            Event::Fault(fault) => complain(format!("error: {}", fault.message)),
            _ if self.reports.format == Format::Text => print(&self.text.borrow_mut().render(&event)),
            _ => {}
        }
        self.run.borrow_mut().record(event);
    }

    pub fn fail(&self, error: &anyhow::Error) {
        faults_in(error).into_iter().for_each(|fault| self.send(Event::Fault(fault)));
    }

    /// Writes the reports, and returns the exit code.
    pub fn finish(self) -> u8 {
        let files: [(&Option<PathBuf>, Render); 3] = [
            (&self.reports.junit, fencecheck_report::junit),
            (&self.reports.html, fencecheck_report::html),
            (&self.reports.markdown, fencecheck_report::markdown),
        ];
        for (path, render) in files.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render))) {
            let report: String = render(&self.run.borrow());
            if let Err(error) =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, report))
            {
                self.send(Event::Fault(Fault::new(
                    Exit::BadInput,
                    format!("cannot write {}: {error}", path.display()),
                )));
            }
        }
        let run: Run = self.run.into_inner();
        let on_github: bool = std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true");
        let annotations: String = if on_github { tell_github(&run) } else { String::new() };
        if self.reports.format == Format::Text {
            print(&(self.text.into_inner().finish(&run) + &annotations));
        } else {
            let is_json = self.reports.format == Format::Json;
            print(&if is_json { format!("{:#}\n", run.json()) } else { fencecheck_report::markdown(&run) });
            annotations.lines().for_each(complain);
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
    let root = std::env::var_os("GITHUB_WORKSPACE").and_then(|it| PathBuf::from(it).canonicalize().ok());
    let within = |file: &str| {
        Some(Path::new(file).canonicalize().ok()?.strip_prefix(root.as_ref()?).ok()?.display().to_string())
    };
    fencecheck_report::annotations_within(run, &|file| within(file).unwrap_or_else(|| file.into()))
}

type Render = fn(&Run) -> String;
