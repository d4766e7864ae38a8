"""HTML and Markdown reports, plots and image grids."""
