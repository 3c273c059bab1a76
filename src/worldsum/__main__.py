from worldsum.cli import main

raise SystemExit(main())
