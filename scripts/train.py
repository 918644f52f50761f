"""The same as `reservoir-ebm-train`."""

from reservoir_ebm.training.launch.app import main

if __name__ == "__main__":
    main()
