"""What a sample is: a tree of `Numbers`, `Categories`, `Record` and `Bags`, as in Mill.jl.

A node holds all samples at once, one for each of its rows. A table of instances is
`Bags(Numbers)`, and a patient might be `Record({"age": Numbers, "slide": Bags(Numbers)})`. Only a
leaf of numbers knows whether its values are dense, sparse or in files.
"""

from hybrid.samples.bags import Bags
from hybrid.samples.nodes import Categories, Node, Record
from hybrid.samples.numbers import Dense, Numbers

__all__ = ["Bags", "Categories", "Dense", "Node", "Numbers", "Record"]
