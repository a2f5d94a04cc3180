"""What would make a number wrong though every value is legal: one file for each kind of fault.

A check mends where the safe answer costs little, and gives notice of it. Where only the user can
know, it raises InputError and names each way on. Sound data passes in silence.
"""
