"""Prints the GPUs that TensorFlow lists."""

import tensorflow as tf


def main() -> None:
    for device in tf.config.list_physical_devices("GPU"):
        details = tf.config.experimental.get_device_details(device)
        print(device.name, details["device_name"], details["compute_capability"])


if __name__ == "__main__":
    main()
