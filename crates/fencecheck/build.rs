//! A release build embeds `builtin`, so a file that is added there must rebuild it. A debug build reads it from disk.

fn main() {
    let is_release: bool = std::env::var("PROFILE").is_ok_and(|profile| profile == "release");
    println!("cargo::rerun-if-changed={}", if is_release { "builtin" } else { "build.rs" });
}
