"""The primitives that operators lower to: a lazy graph of values, which needs no device."""
