"""`python -m graft` is the `graft` command. With `--prefix` it prints the installed tree."""

import sys

from graft._command import main, prefix

if sys.argv[1:] == ["--prefix"]:
    print(prefix())
else:
    main()
