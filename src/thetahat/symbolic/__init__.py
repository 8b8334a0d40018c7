"""Formulas as expression graphs: building, parsing, differentiating and converting them."""
