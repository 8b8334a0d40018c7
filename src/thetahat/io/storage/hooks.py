"""What `pickle` stores for a fit, a family or a distribution: a call of `thetahat._restore` on its form."""

from collections.abc import Callable
from typing import Any

import thetahat
from thetahat.families.base import Family
from thetahat.fitting.result import Fit
from thetahat.io.storage.describe import pickled_form
from thetahat.io.storage.families import AnyDistribution, distribution_form, family_form
from thetahat.io.storage.forms import Form, new_form


def reduced(value: Fit | Family | AnyDistribution) -> tuple[Callable[[Form], Any], tuple[Form]]:
    if isinstance(value, Fit):
        form = pickled_form(value)
    elif isinstance(value, Family):
        form = new_form("family", family=family_form(value))
    else:
        form = new_form("distribution", **distribution_form(value))
    return thetahat._restore, (form,)
