"""scikit-learn estimators: a regressor, a classifier and a density."""

from thetahat.errors import require

require("sklearn", "sklearn")

from thetahat.integrations.sklearn.classifier import LikelihoodClassifier  # noqa: E402
from thetahat.integrations.sklearn.density import LikelihoodDensity  # noqa: E402
from thetahat.integrations.sklearn.linear import PriorWarning  # noqa: E402
from thetahat.integrations.sklearn.regressor import LikelihoodRegressor  # noqa: E402

__all__ = ["LikelihoodClassifier", "LikelihoodDensity", "LikelihoodRegressor", "PriorWarning"]
