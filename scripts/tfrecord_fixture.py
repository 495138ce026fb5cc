#!/usr/bin/env python3
"""Writes traces as MLGO does, with TensorFlow itself, to test the reader against.

Usage: tfrecord_fixture.py tests/fixtures/traces.tfrecord
"""

import sys

import tensorflow as tf


def main() -> None:
    with tf.io.TFRecordWriter(sys.argv[1]) as writer:
        # MLGO's own traces name the action after the decision, and its rollouts `action`.
        for action in ["inlining_decision", "action", "inlining_decision"]:
            example = tf.train.SequenceExample()
            lists = example.feature_lists.feature_list
            for step in range(15):
                users = 1 + step % 5
                values = {"callee_users": users, "cost_estimate": step % 3 * 10, action: users < 3}
                for name, value in values.items():
                    lists[name].feature.add().int64_list.value.append(int(value))
                lists["reward"].feature.add().float_list.value.append(0.5)
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    main()
