"""The model zoo generator behind ``tools/model_zoo.py``. It is not part of the installed package."""
