"""The Router: a model decides what to do with the Events that the fast path left."""
