"""The names that settings choose from. They stand apart so that `--help` imports nothing heavy."""

STANDARD = "standard"
# The built-in views, each with its letter in reports. `views/catalog.py` finds their files by name.
VIEW_MARKS = {STANDARD: "s", "weighted": "w", "whitened": "h", "ranked": "r", "curved": "c"}
VIEWS = tuple(VIEW_MARKS)
RIDGE, BLOCKS, SHORTLIST = "ridge", "blocks", "shortlist"  # a routed code's learner, name, decoder
SPARSE, GROUPS, SOFTMAX = "sparse", "groups", "softmax"  # those of a sparse code
LEARNERS = ("kernel", "rbf", "linear", "poly", "hmlsvm", RIDGE, SPARSE)
OBJECTIVES = ("stability", "holdout", "literal")
ORDERED_METRICS = ("mae", "kappa")
METRICS = ("error", "balanced", "f1", "log-loss", *ORDERED_METRICS)
METHODS = ("hybrid", "local", "genetic", "random")
DESIGNS = (
    "ova",
    "ovo",
    "exhaustive",
    "ternary-complete",
    "ordinal",
    "minimal",
    "hadamard",
    "dense",
    "sparse",
    "max-distance",
    "decoc",
    "forest",
    "ecoc-one",
    "subclass",
)
BLIND = "blind"  # a method of `compare`: random blocks, at the cost of searched ones
BASELINES = ("svc", "boosting", "random-forest", "mlp")
DECODERS = (
    "loss-weighted",
    "loss-based",
    "learned",
    "lda",
    "voting",
    "hamming",
    "euclidean",
    "attenuated-euclidean",
    "laplacian",
)
LOSS_NAMES = ("squareplus", "hinge", "linear", "exponential", "logistic", "quadratic", "hamming")
WITH_FLOATS, AVR = "cortex-m4", "avr"
DEVICES = ("cortex-m0", WITH_FLOATS, AVR)
EXAMPLES = ("digits", "iris", "wine", "jobs", "pumps", "signals")
INDEPENDENT = "none"  # as groups: no rows belong together


CODE_NAMES = {
    "refined": "searched, refined",
    "refitted": "searched, refitted",
    "prototypes": "refitted on prototypes",
    BLIND: "blind blocks",
    "blind-groups": "blind groups",
    "ovo": "one-vs-one",
    "ova": "one-vs-all",
    "ovo+ova": "one-vs-one + one-vs-all",
    "ova-views": "one-vs-all, every view",
    "given": "your code",
    "dense": "dense random",
    "sparse": "sparse random",
    "decoc": "discriminant tree",
}
