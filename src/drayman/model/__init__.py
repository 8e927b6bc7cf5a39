"""Pure values, with no I/O."""
