"""How models and answers are shown.

`text` and `bar` are for a terminal, and import no matplotlib. The pictures have three entry points:

    drawing.draw      a Bayesian `network`, laid out in `layers`; or any other model, as a `factor_graph`
                      with shades or `pies`. Both take the user's `places`
    junction_tree     its cliques, in a `winding` layout
    animation         either picture of `draw`, or an image, for each step of a backend

A network and a junction tree are both `cards` and lines on a `sheet`.
"""
