"""What the surroundings of a pixel say of it, in a noisy image: learned evidence for the field of patterns.

A 3x3 pattern sees three pixels of a curve. Under heavy noise it takes tens of them, in a smooth row, to tell
a faint curve from chance. So a small convolutional network reads the noise's own evidence, the `gaps`

    gap = ln p(seen value | off) - ln p(seen value | on)

over a wide window, and adds to each a *context*: what the patterns, on their own, would miss.
Gaps are in nats under any noise, so one network serves flips and Gaussian noise alike.

    layers     convolutions, and back-propagation through them
    unet       a U-Net of those layers
    muon       the steps by which one is learned
    network    the U-Net that reads gaps
    training   its learning, from maps under fresh noise
"""

from msrf_patterns.context.network import Context
from msrf_patterns.context.training import ContextLearner

__all__ = ["Context", "ContextLearner"]
