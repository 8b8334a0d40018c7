"""Intervals, bias and tests, computed from an objective and its maximum."""
