"""`python -m sr_scripts` is `sr-region`, for `torchrun -m`."""

from sr_scripts.main import main

raise SystemExit(main())
