// Changes Mbed TLS's default configuration for its own tests.

// rlopt leaves functions with inline assembly alone.
#undef MBEDTLS_HAVE_ASM
#undef MBEDTLS_AESNI_C
#undef MBEDTLS_PADLOCK_C

// The test of the timer fails on a busy machine.
#undef MBEDTLS_TIMING_C
