"""What the backends share. Nothing here imports an algorithm.

backend        the interface: `Backend`, `Solution`, and `Run` for an iterative method
conditionals   what each state of a variable costs, given all the others
descent        iterated conditional modes; `rounding` gets there from soft labels
feasibility    the states that hard constraints rule out, and a configuration that they allow
ejection       moves of several variables across hard constraints
colouring      sets of variables that share no clique
lanes          the layout of BP and relaxation; `banded` is for tables like Potts's
scale          the typical cost of a model; `precision` says when float32 is enough
distances      how far apart two solutions are
tournament     a priority queue for kernels
arrays         small operations on flat arrays
"""
