"""Train a logistic regression by plain gradient descent on th.loss, and reach the coefficients of th.regress.

This needs only NumPy. With PyTorch or JAX, pass the library's arrays and let it take the gradient.
"""

import numpy as np

import thetahat as th

rng = np.random.default_rng(1)
age, dose = rng.normal(size=(2, 500))
X = np.column_stack([np.ones(500), age, dose])
y = (rng.logistic(size=500) < X @ [-0.5, 1.0, -2.0]).astype(int)
loss = th.loss("bernoulli")


def gradient(coefficients, h=1e-5):
    """A row's loss depends on its own logit alone, so one central difference gives every row's slope."""
    logits = X @ coefficients
    slopes = (loss(y, logits + h, reduction="none") - loss(y, logits - h, reduction="none")) / (2 * h)
    return X.T @ slopes / len(y)


trained = np.zeros(3)
for _ in range(400):
    trained -= 2.0 * gradient(trained)

fit = th.regress("y ~ age + dose", {"y": y, "age": age, "dose": dose}, "bernoulli")
print(f"{'':10}{'descent':>12}{'th.regress':>12}")
for (name, value), ours in zip(fit.params.items(), trained, strict=True):
    print(f"{name:10}{ours:12.6f}{value:12.6f}")
