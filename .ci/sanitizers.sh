# shellcheck shell=bash
# Sanitizer options for the tests; source it from the project's root. Any report fails its test, and an allocation
# that is too large returns NULL, as it does in a plain build. Options that are already set come last, and so win.
# LLVM, under PoCL, replaces the alternate signal stack, and ASan would then unmap memory that is not its own.
# Older sanitizers can misjudge where a module's thread-local storage lies, and then crash.
export ASAN_OPTIONS="allocator_may_return_null=1:use_sigaltstack=0:intercept_tls_get_addr=0:${ASAN_OPTIONS-}"
export LSAN_OPTIONS="suppressions='$PWD/.ci/leak.supp':print_suppressions=0:${LSAN_OPTIONS-}"
export UBSAN_OPTIONS="halt_on_error=1:print_stacktrace=1:${UBSAN_OPTIONS-}"
export TSAN_OPTIONS="halt_on_error=1:allocator_may_return_null=1:atexit_sleep_ms=0:intercept_tls_get_addr=0:${TSAN_OPTIONS-}"
