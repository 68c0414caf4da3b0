"""The primitives that operators lower to: a lazy graph of values, with no device in sight."""
