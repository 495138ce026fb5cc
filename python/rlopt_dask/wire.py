"""The messages of `rollout/src/cluster/wire.rs`, which defines them."""

from typing import IO, Any

import msgpack

Message = dict[str, Any]


def send(pipe: IO[bytes], **message: object) -> None:
    data = msgpack.packb(message)
    pipe.write(len(data).to_bytes(4, "little") + data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Message | None:
    """None once the pipe has closed."""
    length = int.from_bytes(pipe.read(4), "little")
    data = pipe.read(length)
    if not data or len(data) < length:
        return None
    message: Message = msgpack.unpackb(data)
    return message
