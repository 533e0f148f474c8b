"""A toy kind of graph, which `test_new_kind.py` adds to the registry."""
