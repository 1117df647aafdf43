"""Curves in photographs, learned from a few labelled ones.

The posterior of the binary map x is a conditional random field,

    p(x | photograph) is proportional to exp(-patterns(x) - sum over the pixels i of gap_i x_i)

in which the gaps are a linear function of a detector's log-odds that pixel i lies on a curve.

    reading, pairing   labels, probabilities, and which file goes with which
    lighting           a photograph without its light and exposure
    features           what is measured around a pixel
    network            a small classifier of those measurements
    detector           stages of networks, each of which reads the map that the last one drew
    unets              convolutional networks, whose map is averaged with that of the stages
    examples           the pixels that learning looks at, and their folds
    cross_fitting      fits the detector, and gives each pixel log-odds from networks that never saw it
    unet_fitting       the same for the U-Nets
    prior              fits the pattern costs and the gaps to those log-odds
    evidence           what a `PatternModel` keeps of all this
    scores             F1 and connected pieces
    training           the whole of `learn`, in order
"""
