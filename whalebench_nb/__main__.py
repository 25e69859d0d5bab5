"""`python -m whalebench_nb` is the `whalebench` command."""

from .cli import main

if __name__ == "__main__":
    main()
