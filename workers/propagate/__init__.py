"""A graph in, a feature set out: the filters, the plans, and the tasks that carry them out."""
