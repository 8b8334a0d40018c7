"""The public calls: validate the input, assemble an objective, solve it and wrap the result."""
