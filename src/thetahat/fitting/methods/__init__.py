"""The methods of `Fit`, by topic: signatures and docstrings.

Every fit loads these files, so each method imports the code that does its work only when it is called.
"""
