"""The service: from the graphs that clients send to the device that runs them."""
