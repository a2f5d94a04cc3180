"""The methods. `registry` finds every Learner in this package, and turns values into Settings."""
