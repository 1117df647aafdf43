"""`python -m msrf_graph` is the `msrf` command."""

import sys

from msrf_graph.cli import main

sys.exit(main())
