//! The docs say what the programs do.

use std::fs;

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
        "# The checks of `review`\n\nThis page is generated from the checks by `just docs`. Each example is a test.\n",
    );
    let mut checks = fencecheck_review::CHECKS.to_vec();
    checks.sort_by_key(|check| check.kind);
    for check in checks {
        let (kind, example) = (format!("{:?}", check.kind).to_lowercase(), &check.example);
        text += &format!("\n## {}\n\nKind: `{kind}`. {}\n\n{}\n\n", check.name, check.reason, check.fix);
        text += &format!("```diff\n{}```\n\n", example.diff());
        text += &format!(
            "<details><summary>The flawed policy</summary>\n\n```yaml\n{}```\n\n</details>\n",
            example.flawed()
        );
    }
    text
}

/// `just docs` writes these files again.
#[test]
fn the_generated_pages_are_current() {
    let sandbox = Sandbox::new();
    let mut reference = String::from("# Command reference\n\nThis page is generated from `--help` by `just docs`.\n");
    for program in ["fencecheck", "estate"] {
        let help = |command: &str| {
            Ran::of(sandbox.command(&format!("{command} --help")).env("COLUMNS", "120").spawn().unwrap())
                .exits(0)
                .stdout
        };
        let top = help(program);
        let names = top
            .split("Commands:\n")
            .nth(1)
            .unwrap()
            .lines()
            .take_while(|line| !line.is_empty())
            .filter(|line| !line.starts_with("   "));
        let names = names.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        for command in [program.to_owned()].into_iter().chain(names.map(|name| format!("{program} {name}"))) {
            let text: Vec<_> = help(&command).lines().map(|line| line.trim_end().to_owned()).collect();
            reference += &format!("\n## {command}\n\n```text\n{}\n```\n", text.join("\n"));
        }
    }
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
