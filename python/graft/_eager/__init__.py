"""Eager tensors, and the transforms of functions on them."""
