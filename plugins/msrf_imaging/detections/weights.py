"""The weights of each detector's score, the same for every drawing. `measurements` says what they weigh.

`group` does without "explained" and "one chain", since its field's energy holds them.

`benchmarks/ethz_weights.py` prints them, from the ETHZ Shape Classes (Ferrari, Tuytelaars and Van Gool) and
INRIA Horses (Ferrari and Jurie), which state no licence.
"""

GROUP = {
    "energy": 3.946,
    "pose": 26.44,
    "visible": 9.059,
    "turning": 0.6586,
    "support": 10.56,
    "frame": -12.11,
    "grain": -26.54,
    "parallel clutter": -1.697,
    "clutter": -3.002,
    "strain": -8.246,
    "bend": 12.85,
    "smallness": -1.168,
    "places": -2.511,
    "floor": 7.944,
    "ceiling": 18.13,
    "bias": -17.77,
}

DETECT = {
    "energy": -0.6391,
    "pose": 38.74,
    "visible": 12.01,
    "turning": 1.273,
    "explained": 22.56,
    "one chain": -13.63,
    "support": -7.867,
    "frame": -14.57,
    "grain": -25.21,
    "parallel clutter": -1.955,
    "clutter": -1.262,
    "strain": -8.727,
    "bend": 16.3,
    "smallness": -0.9069,
    "places": -2.237,
    "floor": 1.175,
    "ceiling": 7.928,
    "bias": -11.83,
}
