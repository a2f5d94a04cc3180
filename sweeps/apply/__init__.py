"""What users do with one model: fit, predict, evaluate and explain."""
