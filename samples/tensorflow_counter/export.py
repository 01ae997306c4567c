"""Saves a module that keeps running statistics, and then uses it as main.c does."""

import sys

import tensorflow as tf


class Statistics(tf.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        self.count = tf.Variable(0)
        self.total = tf.Variable(0.0)
        self.add = tf.function(self._add, input_signature=[tf.TensorSpec([None])])
        self.summary = tf.function(self._summary, input_signature=[])

    def _add(self, readings: tf.Tensor) -> None:
        for reading in tf.data.Dataset.from_tensor_slices(readings).filter(lambda x: x >= 0):
            self.count.assign_add(1)
            self.total.assign_add(reading)

    def _summary(self) -> dict[str, tf.Tensor]:
        return {"count": self.count + 0, "mean": self.total / tf.cast(self.count, tf.float32)}


def main() -> None:
    statistics = Statistics()
    tf.saved_model.save(statistics, sys.argv[1])
    for readings in ([1.0, 2.0, -1.0], [6.0], [-3.0, 4.0, 7.0]):
        statistics.add(readings)
        summary = statistics.summary()
        print(f"{int(summary['count'])} readings, mean {float(summary['mean']):.2f}")


if __name__ == "__main__":
    main()
