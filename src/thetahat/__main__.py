"""python -m thetahat"""

import sys

from thetahat.cli import main

if __name__ == "__main__":
    sys.exit(main())
