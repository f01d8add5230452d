"""Keys of the arrays in a fitted model. The values are persisted and must not change."""

# Feature fusion. All are absent until the collection has enough regions.
FEATURE_WEIGHTS = "weights"
FEATURE_MEAN = "{} mean"  # formatted with the descriptor's name
FEATURE_PROJECTION = "{} matrix"

# The learned metric: the first pair, the second pair, or neither.
LDA_AXES = "class axes"
LDA_CLASS_CENTERS = "class centres"
RIDGE_LANDMARKS = "class landmarks"
RIDGE_WEIGHTS = "class weights"
LDA_KEYS = frozenset({LDA_AXES, LDA_CLASS_CENTERS})
RIDGE_KEYS = frozenset({RIDGE_LANDMARKS, RIDGE_WEIGHTS})

# Both are absent until there are enough labels to cross-validate.
CALIBRATION = "calibration"
NOVELTY_LIMIT = "novelty limit"
CALIBRATION_KEYS = frozenset({CALIBRATION, NOVELTY_LIMIT})
