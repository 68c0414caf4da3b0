"""The server's side of the polyfill: its script, its protocol, and what one `MLContext` holds."""
