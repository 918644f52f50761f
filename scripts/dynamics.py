"""The same as `reservoir-ebm-dynamics`."""

from reservoir_ebm.dynamics.app import main

if __name__ == "__main__":
    main()
