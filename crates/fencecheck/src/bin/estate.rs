//! The `estate` program.

fn main() -> std::process::ExitCode {
    fencecheck_api::trace_to_stderr();
    fencecheck_estate::main()
}
