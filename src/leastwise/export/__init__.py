"""A model as a program for one row, and that program in Python, in SQL and in a workbook.

`expressions.py` is the small language. `program.py` translates a model into it, with the help of
the files that it imports. `python.py`, `sql.py` and `workbook.py` only spell it.
"""
