#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in mimalloc.h, which its bindings leave out.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

fn main() -> std::process::ExitCode {
    // Freed memory would otherwise count against the task for a second, in which a decoder can free gigabytes.
    // SAFETY: no other thread has started, and the value is a number of milliseconds.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 10) };
    gluedrift::cli::main()
}
