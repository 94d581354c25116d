//! The browser tier: the HTML report in headless Chromium. `just test-browser` runs it.

mod support;

use support::*;

#[test]
fn the_page_shows_the_claim_the_grid_and_the_control_and_runs_nothing() {
    let sandbox = Sandbox::with(&["live", "scenarios"]);
    let markup = "<img src=x onerror=document.write(6*7+'-ran')>";
    sandbox.edit(&format!("scenarios/{CLAIM}/scenario.yaml"), "An estate is the set", markup);
    sandbox.local(&format!("run {CLAIM} --both --html report.html")).exits(0);

    let browser = std::env::var("CHROMIUM").unwrap_or_else(|_| "chromium".into());
    // Chromium refuses to start as root with its sandbox on.
    let as_root = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let (profile, page) = (sandbox.shown("profile"), sandbox.shown("report.html"));
    let dom = sandbox
        .run(&format!("{browser} --headless {as_root} {quiet} --user-data-dir={profile} --dump-dom file://{page}"))
        .exits(0);
    let dom =
        dom.says("&lt;img src=x").never_says("<img").never_says("42-ran").never_says("<script").never_says("<link");
    let dom =
        dom.says("Kubernetes 1.34.3").says("negative control").says("<th>alice</th>").says("does not hold estate app");
    let dom = dom.says("<b>bob</b>: refused by");
    assert_eq!(dom.stdout.matches("<details").count(), 12 + 5);
}
