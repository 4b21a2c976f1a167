"""Trade accuracy for quick predictions: halving the cost is worth one point of error.

For a hard limit use --max-cost, and to see the whole trade-off use --pareto.
"""

import math

from codesearch import Candidate

ERROR_FOR_HALF_THE_COST = 0.01


def objective(candidate: Candidate) -> float:
    return candidate.smoothed_error + ERROR_FOR_HALF_THE_COST * math.log2(candidate.cost)
