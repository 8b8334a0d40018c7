"""The likelihood of a response whose parameters are linear predictors: designs, sums over rows, and priors."""
