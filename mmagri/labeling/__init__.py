"""Use a model to label: prelabels, the selection of images to label, and the search for label errors."""
