// What an inliner must take care with. Exits with 0 if every part works.

#include <coroutine>
#include <csetjmp>
#include <cstdarg>
#include <stdexcept>
#include <string>

struct Generator {
  struct promise_type {
    int Value = 0;
    Generator get_return_object() { return {Handle::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int Next) { return Value = Next, std::suspend_always{}; }
    void return_void() {}
    void unhandled_exception() { Value = -1; }
  };
  using Handle = std::coroutine_handle<promise_type>;
  Handle Frame;

  ~Generator() { Frame.destroy(); }
  int next() { return Frame.resume(), Frame.promise().Value; }
};

static int Destroyed;
struct Counted {
  ~Counted() { ++Destroyed; }
};

static int checked(int X) {
  Counted Local;
  if (X > 3)
    throw std::out_of_range(std::to_string(X));
  return X;
}

static Generator from(int First) {
  for (Counted Local;; ++First)
    co_yield checked(First);
}

static Generator doubled(int First) {
  for (Generator Inner = from(First);;)
    co_yield 2 * Inner.next();
}

static int fibonacci(int N) { return N < 2 ? N : fibonacci(N - 1) + fibonacci(N - 2); }
static int odd(int N);
static int even(int N) { return N == 0 ? 1 : 3 * odd(N - 1) % 2; }
static int odd(int N) { return N == 0 ? 0 : 5 * even(N - 1) % 2; }

extern "C" [[gnu::always_inline]] inline int always(int X) { return fibonacci(X) + even(X); }
extern "C" [[gnu::noinline]] inline int never(int X) { return X + 1; }

static int sum(int Count, ...) {
  va_list Arguments;
  va_start(Arguments, Count);
  int Total = 0;
  while (Count--)
    Total += va_arg(Arguments, int);
  va_end(Arguments);
  return Total;
}

static std::jmp_buf Landing;
static int jumped() {
  if (setjmp(Landing))
    return 1;
  std::longjmp(Landing, 1);
}

int main(int One, char **) {
  std::string Caught;
  try {
    checked(One + 6);
  } catch (const std::out_of_range &Error) {
    Caught = Error.what();
  }
  Generator Numbers = doubled(One + 1);
  const int Drawn[] = {Numbers.next(), Numbers.next(), Numbers.next()};
  return !(Caught == "7" && Drawn[0] == 4 && Drawn[1] == 6 && Drawn[2] == -2 && Destroyed == 5 &&
           always(One + 9) == 56 && never(One) == 2 && sum(2, One, 4) == 5 && jumped());
}
