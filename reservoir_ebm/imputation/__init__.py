"""From an array with gaps to a filled one: the imputer, its result, and the baselines."""
