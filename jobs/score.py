"""spark-submit jobs/score.py DIR"""

import sys

from tripspan.cli import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
