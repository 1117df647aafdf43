"""Inference. Each backend answers some of the four queries on a `Field`, and names no factor class."""
