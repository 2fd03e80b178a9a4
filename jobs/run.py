"""spark-submit jobs/run.py INPUT... --out DIR"""

import sys

from tripspan.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
