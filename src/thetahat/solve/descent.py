"""Coordinate descent on a quadratic with an L1 term and bounds. Like `step`, it runs as Python or compiled."""

import numpy as np


def kernel(
    curvature: np.ndarray,
    l1: np.ndarray,
    corner: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    sweeps: int,
    point: np.ndarray,
    slope: np.ndarray,
) -> None:
    """Improve `point`, and keep `slope` the quadratic's gradient there."""
    first = 0.0
    for sweep in range(sweeps):
        moved = 0.0  # about twice the sweep's gain
        for j in range(len(point)):
            bend = curvature[j, j]
            gap = point[j] + slope[j] / bend - corner[j]
            shrunk = max(abs(gap) - l1[j] / bend, 0.0)
            best = min(max(corner[j] + (shrunk if gap > 0 else -shrunk), lower[j]), upper[j])
            change = best - point[j]
            if change != 0:
                point[j] = best
                moved += bend * change * change
                for i in range(len(point)):
                    slope[i] -= change * curvature[j, i]
        first = moved if sweep == 0 else first
        if moved <= 1e-8 * first:
            break
