"""The names that settings choose from. They stand apart so that `--help` imports nothing heavy."""

STANDARD = "standard"
VIEWS = (STANDARD, "weighted", "whitened", "ranked")
LEARNERS = ("kernel", "rbf", "linear", "poly", "hmlsvm")
OBJECTIVES = ("stability", "holdout", "literal")
METRICS = ("error", "balanced", "f1", "log-loss")
METHODS = ("hybrid", "local", "genetic", "random")
DECODERS = (
    "loss-weighted", "loss-based", "learned", "lda", "voting", "hamming", "euclidean",
    "attenuated-euclidean", "laplacian",
)  # fmt: skip
LOSS_NAMES = ("squareplus", "hinge", "linear", "exponential", "logistic", "quadratic", "hamming")
