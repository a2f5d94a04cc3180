"""The methods that train a network. Each pairs its options with an objective of hybrid.networks."""
