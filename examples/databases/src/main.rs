//! The command line.

fn main() -> std::process::ExitCode {
    trimtab::cli::main(databases::NAME, databases::operator)
}
