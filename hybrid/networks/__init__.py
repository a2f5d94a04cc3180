"""Networks: an architecture under an objective, and the engines that train them.

options.py, objectives.py, losses.py and costs.py load without torch, so planning a study is quick.
"""
