"""What `trainer --cluster` and `rlopt cluster` start."""

import importlib.util
import sys


def main() -> None:
    if importlib.util.find_spec("distributed") is None:
        sys.exit(
            f"error: {sys.executable} has no Dask: run `{sys.executable} -m pip install "
            "distributed`, or name another Python in RLOPT_PYTHON"
        )
    from rlopt_dask import bridge, local

    job, *args = sys.argv[1:]
    if job == "bridge":
        bridge.main(*args)
    else:
        local.main(*map(int, args))


if __name__ == "__main__":
    main()
