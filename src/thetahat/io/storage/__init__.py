"""Saved fits. Whatever is stored goes through a *form*: a dict of plain values and arrays, in the manual's terms.

`describe` makes the form of a fit and `restore` makes a fit from it; `families` does both for families and
distributions. `json_file` and a pickle each hold a form. `migration` makes forms from what release 0.2.0 stored,
which `pickles` reads without running it. `loading` is the door.
"""
