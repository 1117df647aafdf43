"""The tables of docs/benchmarks.md, by the names in its markers, and what prints each."""

from typing import NamedTuple


class Table(NamedTuple):
    command: str  # a script of this folder, and its options. DIR, PGMAX_PYTHON and CK_PYTHON are filled in
    one_thread: bool = False
    variants: tuple[str, ...] = ()  # more options: it runs once with each, and the rows make one table


TABLES = {
    "exact": Table("engine.py --data DIR --only exact"),
    "structure": Table("engine.py --data DIR --only structure --ck-python CK_PYTHON"),
    "bp": Table("engine.py --data DIR --only bp --pgmax-python PGMAX_PYTHON"),
    "gibbs": Table("engine.py --data DIR --only gibbs"),
    "map": Table("engine.py --data DIR --only map"),
    "codes": Table("codes.py"),
    "sudoku": Table("sudoku.py"),
    "structured": Table("structured.py"),
    "uai": Table("uai.py --data DIR"),
    "sums": Table("hard_sums.py --data DIR --only uai", one_thread=True),
    "sums-in-time": Table(
        "hard_sums.py --data DIR --only uai --titled linkage --query log_partition --seconds 10"
    ),
    "sums-unseen": Table("hard_sums.py --only unseen --seed 1"),
    "planar": Table("planar.py"),
    "hard-map": Table("hard_map.py --data DIR --only map", one_thread=True),
    "max-cut": Table("hard_map.py --data DIR --only gset"),
    "cuts": Table("cuts.py"),
    "counts": Table("counts.py --data DIR"),
    "fitting": Table("em.py --data DIR"),
    "marginal-map": Table("hard_mmap.py --data DIR --only competition", one_thread=True),
    "marginal-map-small": Table("hard_mmap.py --data DIR --only small"),
    "joints": Table("joints.py --data DIR", one_thread=True),
    "draws": Table("networks.py --data DIR", one_thread=True),
    "frames": Table("frames.py --data DIR --short 200", one_thread=True),
    "csv": Table("csv_files.py --data DIR", one_thread=True),
    "saving": Table("saving.py --data DIR", one_thread=True),
    "crf": Table("sequences.py --data DIR --only-crfs"),
    "hmm": Table("sequences.py"),
    "unlike": Table("wide.py"),
    "commands": Table("cold.py"),
    "cluster": Table("cluster.py"),
    "ethz": Table(
        "ethz.py --data DIR",
        one_thread=True,
        variants=(
            "",
            "--photographs",
            "--hide either",
            "--hide either --seed 1",
            "--hide either --levels 1",
            "--hide either --occluder",
            "--detect",
            "--method paper",
        ),
    ),
    "horses": Table("ethz.py --data DIR --horses", one_thread=True),
    "ablation": Table("ethz_weights.py --data DIR", one_thread=True),
    "negatives": Table("negatives.py --data DIR", one_thread=True),
    "retrieval": Table("shapes.py --data DIR --only retrieval --only nearest", one_thread=True),
    "kew": Table("leaves.py --data DIR --only resolution"),
    "strangers": Table("leaves.py --data DIR --only strangers"),
    "swedish": Table("leaves.py --data DIR --only swedish"),
    "classify": Table("leaves.py --data DIR --only command", one_thread=True),
    "mean-shape": Table("leaves.py --data DIR --only ends"),
    "drift": Table("shapes.py --data DIR --only drift"),
    "restoration": Table("patterns.py --data DIR", one_thread=True),
    "restoration-variants": Table(
        "patterns.py --data DIR --every 10 --crop 160 --flip 0.2 --sigma 40",
        one_thread=True,
        variants=("", "--estimate", "--no-context", "--one-level", "--backend loopy-bp"),
    ),
    "long-run": Table(
        "patterns.py --data DIR --every 10 --crop 160 --flip 0.2 --no-context --sweeps 20000", one_thread=True
    ),
    "large-image": Table("patterns.py --data DIR --tile 5 --sweeps 30 --flip 0.2", one_thread=True),
    "silhouettes": Table("patterns.py --data DIR --leaves", one_thread=True),
    "photographs": Table("photographs.py --data DIR", one_thread=True),
    "forest": Table("photographs.py --data DIR --forest", one_thread=True),
}
