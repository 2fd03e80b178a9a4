"""spark-submit jobs/clean.py INPUT... --out DIR"""

import sys

from tripspan.cli import main

if __name__ == "__main__":
    main(["clean", *sys.argv[1:]])
