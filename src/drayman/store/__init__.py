"""The only code that knows the engine's keys: connections, scripts and operations."""
