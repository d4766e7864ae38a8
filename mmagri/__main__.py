"""``python -m mmagri``, which is also what ``torchrun -m mmagri`` starts."""

from mmagri.cli import run_and_exit

if __name__ == '__main__':
    run_and_exit()
