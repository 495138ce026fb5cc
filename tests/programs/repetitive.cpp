// Code that every lever can shrink, with what a lever must not break. It prints what it finds.

#include <cstdio>
#include <stdexcept>
#include <string>

#define APART __attribute__((noinline))

static unsigned Digest = 1;
static int Destroyed;

struct Counted {
  long Values[3];
  APART explicit Counted(long Seed) : Values{Seed, Seed + 1, Seed + 2} {}
  APART ~Counted() { Digest = Digest * 31 + Values[Destroyed++ % 3]; }
};

APART long mix(long A, long B) { return Digest = Digest * 33 + A * 7 + B; }

APART void note(const Counted &Of, const char *Text, int Kind, long Value) {
  mix(Of.Values[1] + Text[0], Kind + Value);
  if (Value % 11 == 7)
    throw std::runtime_error(Text + std::to_string(Value));
}

// Its last arguments go on the stack.
APART long many(long A, long B, long C, long D, long E, long F, long G, long H) {
  return mix(A + 2 * B + 3 * C + 4 * D, 5 * E + 6 * F + 7 * G + 8 * H);
}

APART long twice(long X) { return mix(X, X) % 1000; }
APART long thrice(long X) { return mix(X, 2 * X) % 1000; }

// The instances differ in a constant and in a callee, and an exception passes through each.
template <int Kind, long (*Step)(long)> APART long similar(long A, long B) {
  const Counted Outer(A);
  for (long Round = 0; Round < B; ++Round) {
    const Counted Inner(Round);
    note(Inner, "inner", Kind, Step(A + Round));
    note(Outer, "outer", 3, many(A, B, Round, 1, 2, 3, A, B) % 100);
  }
  return mix(A, B) + Outer.Values[2];
}

static const Counted Everlasting(5);
static long Next;

// These are not similar, but the same few instructions come up in all of them.
template <int N> APART long repeating(long A, long B, long C, long D) {
  // This call is outside of all that the function's exception table has a handler for.
  note(Everlasting, "early", 200000, Next);
  const Counted Local(N);
  long Sum = 0;
  for (int Round = 0; Round < 3; ++Round) {
    if ((A ^ Round) & 1)
      note(Local, "repeated", 100000, 1);
    else if (N % 2 && B > Round)
      Sum += many(A, B, C, D, 5, 6, 7, 8);
    if (N % 3 == 0 && C > Sum)
      Sum ^= twice(C) * D;
    if (N > 3 && D != Sum)
      Sum -= thrice(D) / (B | 1);
    if (N > 7)
      note(Local, "late", 2, A + Round);
    note(Local, "repeated", 100000, 1);
  }
  return mix(A + B, C + D) + Sum;
}

// A function that calls none may keep its variables below the stack pointer.
template <int N> APART long leaf(long A, long B) {
  volatile long Slots[4] = {A, B, A ^ 0x1234567, B * 0x7654321};
  for (int Round = 0; Round < N; ++Round)
    Slots[(A + Round) & 3] = Slots[B & 3] + N;
  return Slots[0] + Slots[1] + Slots[2] + Slots[3];
}

template <int... N> static void runAll(long Seed) {
  long (*const Repeating[])(long, long, long, long) = {repeating<N>...};
  for (const auto Each : Repeating) {
    ++Next;
    try {
      mix(Each(Seed, Seed + 1, Seed * 3, 9), (leaf<N>(Seed, 2) + ...));
    } catch (const std::exception &Caught) {
      std::printf("%s after %d\n", Caught.what(), Destroyed);
    }
  }
}

int main(int Count, char **) {
  long (*volatile Similar[])(long, long) = {similar<1, twice>, similar<2, thrice>,
                                            similar<3, twice>, similar<400, thrice>,
                                            similar<5000, twice>};
  for (long Seed = Count; Seed < 9; ++Seed) {
    for (const auto Each : Similar) {
      try {
        mix(Each(Seed, 3), Each == Similar[0]);
      } catch (const std::runtime_error &Caught) {
        std::printf("%s after %d\n", Caught.what(), Destroyed);
      }
    }
    runAll<0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11>(Seed);
  }
  std::printf("digest %x, %d destroyed\n", Digest, Destroyed);
}
