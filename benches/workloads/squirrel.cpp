// Firmware that compiles a script in Squirrel and runs it.

#include "digest.h"

#include <squirrel.h>

#include <sqstdblob.h>
#include <sqstdstring.h>

#include <stdarg.h>

// There is no C++ library, and the compiler refers to these two.
void operator delete(void *Memory, size_t) noexcept { free(Memory); }
extern "C" void __cxa_pure_virtual() { exit(1); }

namespace {

const char Script[] = R"(
  function primes(limit) {
    local crossed = blob(limit)
    for (local n = 2; n < limit; ++n) {
      if (crossed[n]) continue
      yield n
      for (local multiple = 2 * n; multiple < limit; multiple += n) crossed[multiple] = 1
    }
  }
  local counts = array(10, 0)
  foreach (prime in primes(30000)) ++counts[prime % 10]
  foreach (digit, count in counts) if (count) print(format("%d primes end in %d\n", count, digit))
)";

void print(HSQUIRRELVM, const char *Format, ...) {
  va_list Arguments;
  va_start(Arguments, Format);
  vprintf(Format, Arguments);
  va_end(Arguments);
}

} // namespace

int main() {
  HSQUIRRELVM Machine = sq_open(/*initialstacksize=*/256);
  sq_setprintfunc(Machine, print, print);
  sq_pushroottable(Machine);
  sqstd_register_bloblib(Machine);
  sqstd_register_stringlib(Machine);
  require(SQ_SUCCEEDED(sq_compilebuffer(Machine, Script, sizeof Script - 1, "script", SQTrue)),
          "compiling");
  sq_pushroottable(Machine);
  require(SQ_SUCCEEDED(sq_call(Machine, /*params=*/1, SQFalse, SQTrue)), "running");
  sq_close(Machine);
}
