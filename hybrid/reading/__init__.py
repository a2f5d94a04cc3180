"""From files to a data set, in three steps that never go back.

`open_source` decodes a format, `infer_recipe` does all guessing about what each column is for, and
`read` follows that recipe. `hybrid.loading` takes these steps, and then applies the checks.
"""
