"""Users' own poolings, networks and estimators."""
