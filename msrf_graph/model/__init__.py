"""From a networkx graph to a `Field`."""
