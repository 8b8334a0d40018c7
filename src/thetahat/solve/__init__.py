"""The batched, safeguarded Newton solver and the checks on what it finds."""
