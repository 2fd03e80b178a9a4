"""spark-submit jobs/recalibrate.py DIR INPUT..."""

import sys

from tripspan.cli import main

if __name__ == "__main__":
    main(["recalibrate", *sys.argv[1:]])
