"""`webnn-server compare`: finds the operators that an implementation of WebNN gets wrong."""
