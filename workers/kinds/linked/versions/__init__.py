"""Versions of a row. The stored tables are the present, and what rows were before lies beside them.

A table's rows are numbered on past its stored ones: first an id for each row that has been removed,
and then the earlier versions. A link always holds an id, and a cutoff picks the version.
"""
