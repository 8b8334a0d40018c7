"""Objectives that add: samples, censored samples, regressions and priors."""
