"""The same as `reservoir-ebm-train`."""

from reservoir_ebm.training.app import main

if __name__ == "__main__":
    main()
