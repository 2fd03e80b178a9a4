"""spark-submit jobs/evaluate.py DIR"""

import sys

from tripspan.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
