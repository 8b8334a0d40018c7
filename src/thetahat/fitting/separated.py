"""The error for a regression that has no maximum because its rows are separated."""

import numpy as np

from thetahat.errors import NoMaximumError, some
from thetahat.fitting.outcomes import allows_firth
from thetahat.inference.intervals import one_sided
from thetahat.inference.quantities import parameters
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.solve.ascent import climb
from thetahat.solve.regression import Separated

_MOST_WORK = 2e7  # rows times parameters cubed


def _cause(model: RegressionModel, moved: np.ndarray, columns: str, count: int, size: int) -> str:
    setting, sample = model.setting, model.sample
    x = sample.x[moved]
    if sample.upper is not None and (x != sample.upper[moved]).all():
        return f"{columns} separates {count} rows in which every value of {setting.response} is censored"
    if not setting.labels and (x == 0).all() and sample.trials is None:
        return f"{columns} separates {count} rows in which every count is 0"
    if not setting.labels and sample.trials is None:
        return f"{columns} separates {count} rows whose likelihood rises to a limit"
    if model.linking is None:
        return f"{columns} separates some classes of {setting.response} from others (separation)"
    if size - count < len(model.names):  # the direction found passes through a few rows that it need not
        return f"{columns} separates the outcomes of {setting.response} (separation)"
    share = f"{count} of {size} rows"
    return f"{columns} predicts {setting.response} without error in {share} (quasi-complete separation)"


def _intervals(model: RegressionModel, evidence: Separated) -> dict[str, tuple[float, float]]:
    """Profile intervals, infinite on each side that the data leave open. A large problem gets none."""
    if model.priors or model.rows * len(model.names) ** 3 > _MOST_WORK or not model.has_profile:
        return {}
    names = [name for name in model.names if name not in model.fixed]
    with np.errstate(all="ignore"):
        level = climb(model, evidence.theta[None], np.zeros(1, dtype=np.int64)).theta[0]
    found = dict(zip(names, one_sided(model, level, parameters(model)), strict=True))
    if model.linking and evidence.found.moved.all():  # every row can be fitted perfectly, whatever the rest are
        unmoved = (name for name, move in zip(model.names, evidence.found.direction, strict=True) if move == 0)
        slopes = set(model.names[model.designs[0].matrix.intercept : model.spans[0].stop]) & found.keys()
        found |= dict.fromkeys(slopes.intersection(unmoved), (-np.inf, np.inf))
    return found


def separation_error(
    model: RegressionModel, evidence: Separated, counts: tuple[int, int] | None = None
) -> NoMaximumError:
    """If the model holds only some of the rows, `counts` is how many of them all move, and how many there are."""
    direction, moved = evidence.found
    intercepts = {
        span.start for span, design in zip(model.spans, model.designs, strict=True) if design.matrix.intercept
    }
    involved = [j for j in np.flatnonzero(direction) if j not in intercepts]
    names = [repr(model.names[j]) for j in involved]
    listed = some(names, 8)
    columns = "the intercept alone" if not names else listed if len(names) == 1 else f"a combination of {listed}"
    cause = _cause(model, moved, columns, *(counts or (int(moved.sum()), len(moved))))
    firth = "Use method='firth', or give" if allows_firth(model.linking, model.sample) and not model.priors else "Give"
    example = "th.dist('normal', mu=0, sigma=2.5)"
    example = example if names else f"{{{model.names[np.flatnonzero(direction)[0]]!r}: {example}}}"
    return NoMaximumError(
        f"The {model.title} likelihood has no maximum: {cause}, so it keeps rising as "
        f"coefficients go to infinity. {firth} a prior, such as prior={example}.",
        {} if counts else _intervals(model, evidence),
    )
