"""The one door for users' data: columns, censored values, formulas and checks."""
