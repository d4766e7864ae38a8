"""Train several configs over several seeds or folds, and compare them.

``schema`` reads the study file, and ``planner`` resolves it, with ``folds``, ``cross_datasets`` and
``external_models``, into the runs of ``run_store``. ``executor`` has ``scheduler`` start each unfinished run in a
``worker`` subprocess. ``state`` stores their records in ``results``, from which ``tables`` and ``report`` are built.
"""
