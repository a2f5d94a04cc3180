"""Tables as people save them: their cells, their numbers and what each column is for."""
