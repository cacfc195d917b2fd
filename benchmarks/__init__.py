"""Stoker beside its rivals and its targets. Run with ./dev bench."""
