"""Generates pairs of a short Python function and the same function in C.

No source comes twice. To translate one, a model must declare each variable once, where it first
gets a value; and must turn indentation into braces.
"""

import random
from collections.abc import Iterator

NAMES = "abcdeghkmnpqrstuvwxyz"

# The same code in Python and in C.
Pair = tuple[str, str]


def expression(rng: random.Random, known: list[str]) -> str:
    other = rng.choice(known) if rng.random() < 0.6 else str(rng.randrange(1, 10))
    first = rng.choice(known)
    return first if rng.random() < 0.2 else f"{first} {rng.choice('+-*')} {other}"


def fresh(rng: random.Random, used: set[str]) -> str:
    name = rng.choice([name for name in NAMES if name not in used])
    used.add(name)
    return name


def block(rng: random.Random, known: list[str], used: set[str], depth: int) -> Iterator[Pair]:
    indent = "  " * depth
    for _ in range(rng.randint(2, 4) if depth == 1 else rng.randint(1, 2)):
        kind = rng.random()
        if kind < 0.3 and depth == 1:
            inner = list(known)
            if kind < 0.15:
                test = f"{rng.choice(known)} {rng.choice('<>')} {rng.choice(known)}"
                yield f"{indent}if {test}:", f"if ({test}) {{"
            else:
                end = rng.choice(known)
                inner.append("i")
                yield f"{indent}for i in range({end}):", f"for (int i = 0; i < {end}; i++) {{"
                used.add(f"end {end}")
            yield from block(rng, inner, used, depth + 1)
            yield "", "}"
            continue
        value = expression(rng, known)
        # A loop's end is read once in Python but each time in C, so it must stay as it is.
        free = [name for name in known if name != "i" and f"end {name}" not in used]
        if kind < 0.65 or not free:
            known.append(name := fresh(rng, used))
            yield f"{indent}{name} = {value}", f"int {name} = {value};"
        else:
            name = rng.choice(free)
            yield f"{indent}{name} = {value}", f"{name} = {value};"


def pair(rng: random.Random) -> Pair:
    used: set[str] = set()
    known = [fresh(rng, used) for _ in range(rng.randint(1, 3))]
    lines = [(f"def f({', '.join(known)}):", f"int f({', '.join('int ' + it for it in known)}) {{")]
    lines += block(rng, known, used, 1)
    result = expression(rng, known)
    lines.append((f"  return {result}", f"return {result}; }}"))
    return "\n".join(line[0] for line in lines if line[0]), " ".join(line[1] for line in lines)


def generate(count: int, seed: int) -> list[Pair]:
    rng = random.Random(seed)
    targets: dict[str, str] = {}
    while len(targets) < count:
        source, target = pair(rng)
        targets[source] = target
    return list(targets.items())
