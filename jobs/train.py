"""spark-submit jobs/train.py DIR"""

import sys

from tripspan.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
