"""Write docs/families.md from th.family_table()."""

from pathlib import Path

import thetahat as th

PAGE = Path(__file__).resolve().parents[1] / "docs" / "families.md"

TEXT = """\
# Families

`thetahat families` and `th.family_table()` give these tables. `python scripts/family_table.py` writes this page from
them. A family's name matches in any letter case, with or without its underscores.

## Support, parameters and density

{notes}
`ndtr` is the standard normal distribution function and `i0` a modified Bessel function. Where a formula is 0/0, such as
the GEV's at shape 0, the density is its limit. `trials` is data, not a parameter.

{densities}

## The same distribution in SciPy and R

Each call is written in thetahat's parameters. `fit.distribution.to_scipy()` makes the SciPy object for you.
Where SciPy has no such distribution, or its own differs (von Mises, or near a limit), thetahat computes its values.

{others}
"""


def markdown(table, headings):
    rows = [[f"`{row[name]}`" if row[name] else "" for name in headings] for row in table.to_dicts()]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings.values(), ["---"] * len(headings), *rows])


def page():
    table = th.family_table()
    return TEXT.format(
        notes=" ".join(table.notes),
        densities=markdown(table, {name: name.capitalize() for name in ("family", "support", "parameters", "density")}),
        others=markdown(table, {"family": "Family", "scipy": "scipy.stats", "r": "R"}),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
