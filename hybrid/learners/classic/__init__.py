"""Classic baselines on scikit-learn. Their trained models are plain arrays, so need no pickle."""
