"""spark-submit jobs/features.py DIR"""

import sys

from tripspan.cli import main

if __name__ == "__main__":
    main(["features", *sys.argv[1:]])
