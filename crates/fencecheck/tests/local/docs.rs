//! The docs say what the programs do.

use std::fs;

use itertools::Itertools;

use crate::support::*;

fn page(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap()
}

/// A YAML block that opens with `# FILE` is saved under that name. A shell line may end with `# exits N`.
#[test]
fn the_tutorial_works_as_typed() {
    let mut sandbox = Sandbox::new();
    // Without kind on PATH, `auto` is the local cluster on every machine.
    sandbox.env.push(("PATH", String::new()));
    let mut commands = 0;
    for block in page("docs/tutorial.md").split("```").skip(1).step_by(2) {
        if let Some(text) = block.strip_prefix("yaml\n# ") {
            let (file, text) = text.split_once('\n').unwrap();
            match file.strip_prefix("add to ") {
                Some(file) => sandbox.write(file, sandbox.read(file) + text),
                None => sandbox.write(file, text),
            };
        }
        for line in block
            .strip_prefix("sh\n")
            .unwrap_or_default()
            .lines()
            .filter(|line| line.starts_with("fencecheck") && !line.contains("--watch"))
        {
            sandbox.run(line).exits(line.split_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap()));
            commands += 1;
        }
    }
    assert!(commands >= 7);
}

fn checks() -> String {
    let mut text = String::from(
        "# What does `review` check?\n\nEach check has its reason, its fix, and the edit that mends the example in its test. `just docs` generates this page.\n",
    );
    let mut checks = fencecheck_review::CHECKS.to_vec();
    checks.sort_by_key(|check| check.kind);
    for of_a_kind in checks.chunk_by(|a, b| a.kind == b.kind) {
        text += &format!("\n## Kind `{}`\n", format!("{:?}", of_a_kind[0].kind).to_lowercase());
        for check in of_a_kind {
            text += &format!("\n### {}\n\n{}\n{}\n\n", check.name, check.reason, check.fix);
            text += &format!("```diff\n{}```\n", check.example.diff());
        }
    }
    text
}

/// What `--help` says about a command. Each entry is a name, such as `-j, --jobs <N>`, with its text.
struct Help {
    about: String,
    usage: String,
    commands: Vec<String>,
    entries: Vec<(String, String)>,
}

fn help(command: &str) -> Help {
    let printed = Sandbox::new().command(&format!("{command} -h")).env("COLUMNS", "1000").output().unwrap().stdout;
    let printed = String::from_utf8(printed).unwrap();
    let section = |title: &str| {
        let lines = printed.lines().skip_while(|line| *line != title).skip(1).take_while(|line| !line.is_empty());
        let entries = lines.map(|line| line.trim().split_once("  ").unwrap());
        entries.map(|(name, text)| (name.to_owned(), text.trim().to_owned())).collect::<Vec<_>>()
    };
    let usage = printed.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
    Help {
        about: printed.lines().next().unwrap().trim_end_matches('.').into(),
        usage: usage.replace(" [OPTIONS]", ""),
        commands: section("Commands:").into_iter().map(|(name, _)| name).filter(|name| name != "help").collect(),
        entries: [section("Arguments:"), section("Options:")].concat(),
    }
}

/// A flag that several commands have is described once.
fn commands_of(program: &str) -> String {
    let top = help(program);
    let all: Vec<_> = top.commands.iter().map(|name| (name, help(&format!("{program} {name}")))).collect();
    let line = |(name, text): &(String, String)| format!("- `{name}` {}\n", text.replace('<', "&lt;"));
    let mut text = format!("\n## {program}\n\n{}. Every command takes these:\n\n", top.about);
    text.extend(top.entries.iter().filter(|entry| !entry.0.starts_with("-V")).map(line));
    let short = |(name, _): &(String, String)| {
        let flag = name.rsplit(", ").next().unwrap().split([' ', '=']).next().unwrap();
        format!("`{}`", flag.trim_end_matches('['))
    };
    for (name, help) in &all {
        text += &format!("\n### {name}\n\n`{}`: {}.\n\n", help.usage, help.about);
        let first_with = |entry| all.iter().find(|(_, help)| help.entries.contains(entry)).unwrap().0;
        let entries = help.entries.iter().filter(|entry| !top.entries.contains(entry));
        let mut by_command = entries.into_group_map_by(|entry| first_with(entry));
        text.extend(by_command.remove(name).into_iter().flatten().map(line));
        for (other, shared) in by_command.into_iter().sorted() {
            text += &format!("- As for `{other}`: {}\n", shared.into_iter().map(short).join(", "));
        }
        text.truncate(text.trim_end().len() + 1);
    }
    text
}

/// `just docs` writes these files again.
#[test]
fn the_generated_pages_are_current() {
    let sandbox = Sandbox::new();
    let head = "# Which commands and flags are there?\n\n`just docs` generates this page from `--help`.\n";
    let reference = format!("{head}{}{}", commands_of("fencecheck"), commands_of("estate"));
    for (name, current) in [
        ("docs/commands.md", reference),
        ("docs/checks.md", checks()),
        ("docs/scenario.schema.json", sandbox.run("fencecheck schema").exits(0).stdout),
    ] {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(repository().join(name), &current).unwrap();
        }
        assert!(page(name) == current, "{name} is out of date; run `just docs`");
    }
}

/// GitHub's name for each heading.
fn anchors(text: &str) -> Vec<String> {
    let headings = text.split("```").step_by(2).flat_map(str::lines).filter(|line| line.starts_with('#'));
    let is_kept = |c: char| c.is_alphanumeric() || "-_ ".contains(c);
    let anchor = |line: &str| line.trim_start_matches('#').trim().replace(|c| !is_kept(c), "").replace(' ', "-");
    headings.map(|heading| anchor(heading).to_lowercase()).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_readme_to_every_page() {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs: Vec<_> = docs.filter(|path| path.extension().unwrap() == "md").collect();
    let link = regex::Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let (mut broken, readme) = (Vec::new(), page("README.md"));
    for source in docs.iter().cloned().chain(["README.md", "CHANGELOG.md"].map(|name| repository().join(name))) {
        for found in link.captures_iter(&fs::read_to_string(&source).unwrap()) {
            let target = if found[1].is_empty() { source.clone() } else { source.with_file_name("").join(&found[1]) };
            let has = |anchor: &str| anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            if !target.exists() || found.get(2).is_some_and(|anchor| !has(anchor.as_str())) {
                broken.push(format!("{}: {}", source.display(), &found[0]));
            }
        }
    }
    let names = docs.iter().map(|path| format!("(docs/{}", path.file_name().unwrap().display()));
    broken.extend(names.filter(|name| !readme.contains(name)));
    assert!(broken.is_empty(), "{broken:#?}");
}

/// The words inside a page's code spans, without its fenced blocks.
fn code_words(text: &str) -> Vec<&str> {
    let spans = text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
    spans.flat_map(|span| span.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c))).collect()
}

#[test]
fn every_key_and_route_is_documented() {
    let format =
        ["scenario-format", "expectations", "identities", "webhooks"].map(|it| page(&format!("docs/{it}.md"))).concat();
    let schema = fencecheck_scenario::schema();
    let definitions = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys = definitions.filter_map(|it| it["properties"].as_object()).flat_map(|properties| properties.keys());
    let missing: Vec<_> = keys.filter(|key| !code_words(&format).contains(&key.as_str())).collect();
    assert!(missing.is_empty(), "{missing:?}");
    for route in fencecheck_scenario::ROUTES {
        assert!(code_words(&page("docs/mutate-and-probe.md")).contains(&route), "{route}");
    }
}

#[test]
fn the_architecture_page_names_every_crate_and_only_files_that_exist() {
    let (text, crates) = (page("docs/architecture.md"), repository().join("crates"));
    for name in fs::read_dir(&crates).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        assert!(text.contains(&format!("\n| {name} |")), "{name}");
    }
    let files: Vec<_> = code_words(&text).into_iter().filter(|word| word.contains("/src/")).collect();
    assert!(files.len() > 10);
    files.iter().for_each(|file| assert!(crates.join(file).exists(), "{file}"));
}
