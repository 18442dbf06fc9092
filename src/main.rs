fn main() -> std::process::ExitCode {
    stlink_witness::main()
}
