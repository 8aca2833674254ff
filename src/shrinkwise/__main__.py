import sys

from shrinkwise.cli import main

sys.exit(main())
