"""One eval, a suite or a model comparison, from its options to its verdict."""
