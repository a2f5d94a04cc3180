"""Networks: an architecture under an objective.

architectures/, options.py, objectives.py and losses.py load without torch, so planning is quick.
"""
