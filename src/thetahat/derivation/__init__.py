"""Worked derivations and exact moments, in SymPy. Importing any module here imports SymPy."""
