//! The `estate` program.

fn main() -> std::process::ExitCode {
    fencecheck_estate::main()
}
